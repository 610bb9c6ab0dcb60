"""The regularised least-squares state that every estimating policy shares."""

import dataclasses
from typing import NamedTuple, Protocol, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from jaxbandits.core.action import Action
from jaxbandits.core.annotations import Arms, Array, Matrix, Number, Rows, Vector
from jaxbandits.core.arrays import Sum, is_traced, pick, symmetric_inverse, tree_where
from jaxbandits.core.checks import as_number, nonnegative

_MAX_DRIFT = 0.05  # the share of a squared width that rounding may have changed
_REBUILD_EVERY = 1024  # a power of two, since a mask is quicker than a remainder


class Geometry(Protocol):
    """All that a ridge state needs to know of an `ActionSet`."""

    @property
    def dim(self) -> int: ...

    @property
    def fixed_arms(self) -> Array | None: ...


class Ridge(eqx.Module):
    r"""Ridge regression of rewards on actions, updated by Sherman-Morrison.

    With $V = \lambda I + \sum_s w_s a_s a_s^\top$ and $b = \sum_s w_s r_s a_s$, for weights that
    are 1 by default, `inverse` is $V^{-1}$, `estimate` is $V^{-1} b$, and `log_det`, if asked for,
    is $\log(\det V / \lambda^d)$. For a fixed list of arms it also tracks each arm's mean and
    width, at O(dim) an arm and a round.

    In float32 those updates soon fall below the last digit, so it keeps the data's totals too, and
    rebuilds itself from them every 1,024 observations, and whenever rounding may have changed the
    played action's squared width by 5%. If that cannot help, or if it happens in float64, the state
    turns to NaN, which `simulate` reports, rather than go on wrong.

    Examples:
        >>> import jaxbandits as jb
        >>> arms = jb.FiniteSet([[1, 0], [0, 1]])
        >>> ridge = jb.Ridge.empty(arms, reg=1.0).observe(arms, arms.action(0), reward=3.0)
        >>> ridge.estimate.tolist()
        [1.5, 0.0]
    """

    matrix: Matrix  # the inverse, or a square root of it
    estimate: Vector
    log_det: Array | None = None
    arm_means: Array | None = None
    arm_squared_widths: Array | None = None
    totals: "_Totals | None" = None
    is_root: bool = eqx.field(static=True, default=False)

    @classmethod
    def empty(
        cls, actions: Geometry, reg: Number, *, log_det: bool = False, root: bool = False
    ) -> Self:
        r"""The state before any data, with $\lambda$ = `reg`.

        With `root` it updates a square root of the inverse instead (Potter's form), which `sample`
        needs, and tracks no arm's width.
        """
        arms, estimate = actions.fixed_arms, jnp.zeros(actions.dim)
        tracked = None if root else arms
        return cls(
            matrix=jnp.eye(actions.dim) / (jnp.sqrt(reg) if root else reg),
            estimate=estimate,
            log_det=jnp.zeros(()) if log_det else None,
            arm_means=None if tracked is None else jnp.zeros(len(tracked)),
            arm_squared_widths=None if tracked is None else jnp.square(tracked).sum(1) / reg,
            totals=None if estimate.dtype == jnp.float64 else _Totals.empty(actions, reg),
            is_root=root,
        )

    @classmethod
    def solve(cls, gram: Array, moment: Array) -> Self:
        """The state for V = `gram` and b = `moment`, in O(dim^3), for data that is reweighted."""
        inverse = symmetric_inverse(gram)
        # Variance inflation factors: how much rounding is magnified, in any units.
        inflation = jnp.diagonal(gram) * jnp.diagonal(inverse)
        sound = ((inflation > 0) & (inflation * _epsilon(gram) <= _MAX_DRIFT / len(gram))).all()
        return cls(inverse, jnp.where(sound, moment, jnp.nan) @ inverse)

    @property
    def inverse(self) -> Array:
        return self.matrix @ self.matrix.T if self.is_root else self.matrix

    def observe(
        self, actions: Geometry, action: Action, reward: Number, weight: Number = 1.0
    ) -> Self:
        """The state after `action` earned `reward`. Its vector need not be one of the actions.

        It counts as `weight` observations. A weight that is negative or not finite is refused or,
        if it is traced, turns the state to NaN.
        """
        arms, weight = actions.fixed_arms, _as_weight(weight)
        if arms is None and self.arm_means is not None:
            raise ValueError("actions must be the fixed set that this Ridge was made for")
        is_arm = _is_arm(arms, action)
        ridge, is_sound = self._stepped(arms, action, reward, weight, is_arm)
        if self.totals is None:
            return ridge
        totals = self.totals.plus(action, reward, weight, is_arm)
        ridge = dataclasses.replace(ridge, totals=totals)
        is_due = (totals.seen & (_REBUILD_EVERY - 1) == 0) | ~is_sound

        def rebuild(ridge: "Ridge") -> "Ridge":
            assert ridge.totals is not None
            is_lost = jnp.isnan(self.estimate @ action.vector)  # an earlier NaN must stay
            rebuilt = ridge._rebuilt(arms, ridge.totals.folded(), is_lost, ~is_sound, action)
            return tree_where(is_due, rebuilt, ridge)

        def rebuild_if_due(ridge: Self) -> Self:
            return jax.lax.cond(_in_any_run(is_due), rebuild, lambda same: same, ridge)

        def add_other() -> "Ridge":
            more = totals.plus_other(jnp.where(is_arm, 0, action.vector), reward, weight)
            return rebuild_if_due(dataclasses.replace(ridge, totals=more))

        if not totals.by_arm:
            return rebuild_if_due(ridge)
        # One branch for both, so that a round that plays an arm pays for no other.
        return jax.lax.cond(_in_any_run(is_due | ~is_arm), add_other, lambda: ridge)

    def means(self, arms: Rows) -> Array:
        """Each arm's estimated reward. `arms` are all the rows of this round's action set."""
        return jnp.matmul(arms, self.estimate) if self.arm_means is None else self.arm_means

    def widths(self, arms: Rows) -> Array:
        r"""Each arm's $\sqrt{a^\top V^{-1} a}$, with `arms` as in `means`."""
        if self.arm_squared_widths is not None:
            return jnp.sqrt(self.arm_squared_widths)
        mapped = arms @ self.matrix
        return jnp.sqrt((mapped * (mapped if self.is_root else arms)).sum(axis=1))

    def sample(self, noise: Array) -> Array:
        """A draw from N(estimate, v^2 V^-1), given `noise` from N(0, v^2 I)."""
        if not self.is_root:
            raise ValueError("sample needs a state made by Ridge.empty(..., root=True)")
        return self.estimate + self.matrix @ noise

    def distance(self, parameter: Vector) -> Array:
        """How far `parameter` lies from the estimate, in the norm of V. It costs O(dim^3)."""
        error = parameter - self.estimate
        return jnp.sqrt(error @ (error @ symmetric_inverse(self.inverse)))

    def _stepped(
        self, arms: Arms | None, action: Action, reward: Number, weight: Number, is_arm: Array
    ) -> tuple[Self, Array]:
        """The state after one update, and whether rounding has left it usable."""
        mapped = action.vector @ self.matrix
        direction = self.matrix @ mapped if self.is_root else mapped
        squared_width = mapped @ (mapped if self.is_root else action.vector)
        is_sound = self._is_sound(action, squared_width, weight, is_arm)
        growth = _weighted(weight, squared_width)
        total = 1 + growth
        total = jnp.where(is_sound, total, jnp.nan) if self.totals is None else total
        gain = weight / total
        correction = (reward - action.vector @ self.estimate) * gain
        shrink = weight / (total + jnp.sqrt(total)) if self.is_root else gain
        matrix = self.matrix - jnp.outer(direction * shrink, mapped)  # while it is in the cache

        means, squared_widths = self.arm_means, self.arm_squared_widths
        if arms is not None and means is not None and squared_widths is not None:
            overlap = arms @ direction
            means = means + overlap * correction
            squared_widths = squared_widths - overlap * overlap * gain
            is_sound &= (squared_widths >= 0).all()
        stepped = dataclasses.replace(
            self,
            matrix=matrix,
            estimate=self.estimate + direction * correction,
            log_det=None if self.log_det is None else self.log_det + jnp.log1p(growth),
            arm_means=means,
            arm_squared_widths=squared_widths,
        )
        return stepped, is_sound

    def _is_sound(
        self, action: Action, squared_width: Array, weight: Number, is_arm: Array
    ) -> Array:
        """Whether rounding is tolerable. An update magnifies it by 1 + weight width^2."""
        epsilon, growth = _epsilon(self.matrix), _weighted(weight, squared_width)
        if self.is_root:
            return growth * epsilon**2 <= _MAX_DRIFT**4
        # The terms of a' V^-1 a are about this large, and may have cancelled.
        drift = epsilon * ((action.vector**2) @ jnp.abs(jnp.diagonal(self.matrix)))
        scale = squared_width
        if self.arm_squared_widths is not None and action.index is not None:
            tracked = pick(self.arm_squared_widths, action.index)
            drift = jnp.where(is_arm, jnp.abs(tracked - squared_width), drift)
            if self.totals is not None:  # allow more, as the next rebuild removes the error
                ahead = _REBUILD_EVERY * (1 if _is_unit(weight) else jnp.maximum(weight, 1))
                tracked = jnp.maximum(tracked, jnp.sqrt(tracked / ahead))
            scale = jnp.where(is_arm, tracked, scale)
        return (drift <= _MAX_DRIFT * scale) & (growth * epsilon <= _MAX_DRIFT**2)

    def _rebuilt(
        self,
        arms: Arms | None,
        totals: "_Totals",
        is_lost: Array,
        was_unsound: Array,
        action: Action,
    ) -> Self:
        factor, fitted = totals.factored(arms)
        root = solve_triangular(factor, jnp.eye(len(factor)))
        # Rebuilding cannot help if rounding spoils the factor too, or the widths that are computed
        # from the inverse. QR works on roots, and so loses half as many digits.
        epsilon, inflation = _epsilon(root), jnp.square(factor).sum(0) * jnp.square(root).sum(1)
        loss: Number = epsilon / _MAX_DRIFT * len(root)
        if totals.others is not None:
            loss = jnp.where(totals.others[0].value.any(), loss, loss**2)
        is_spoilt = inflation.max() * loss > 1
        if self.arm_squared_widths is None and not self.is_root:
            drift = epsilon * (action.vector**2 @ jnp.square(root).sum(1))
            is_spoilt |= drift > _MAX_DRIFT * jnp.square(action.vector @ root).sum()
        root = jnp.where(is_lost | (was_unsound & is_spoilt), jnp.nan, root)
        log_det = jnp.log(jnp.diagonal(factor) ** 2 / totals.reg).sum()
        whitened = None if arms is None or self.arm_means is None else arms @ root
        return dataclasses.replace(
            self,
            matrix=root if self.is_root else root @ root.T,
            estimate=root @ fitted,
            log_det=None if self.log_det is None else log_det,
            arm_means=None if whitened is None else whitened @ fitted,
            arm_squared_widths=None if whitened is None else jnp.square(whitened).sum(axis=1),
            totals=totals,
        )


class _Totals(NamedTuple):
    """The weighted sums of a a' and r a or, for fixed arms, of each arm's plays and rewards.

    `recent` holds plain sums since the last rebuild, and `earlier` compensated sums before it.
    Beside those of fixed arms, `others` has the first two sums for vectors that are no arm.
    """

    reg: Array
    seen: Array
    recent: tuple[Array, ...]
    earlier: tuple[Sum, ...]
    others: tuple[Sum, ...] | None

    @classmethod
    def empty(cls, actions: Geometry, reg: Number) -> "_Totals":
        arms = actions.fixed_arms
        moments = Sum.zeros(actions.dim, actions.dim), Sum.zeros(actions.dim)
        earlier, others = (
            (moments, None) if arms is None else ((Sum.zeros(len(arms)),) * 2, moments)
        )
        recent = tuple(total.value for total in earlier)
        return cls(jnp.asarray(reg, float), jnp.zeros((), int), recent, earlier, others)

    @property
    def by_arm(self) -> bool:
        return self.others is not None

    def plus(self, action: Action, reward: Number, weight: Number, is_arm: Array) -> "_Totals":
        if not self.by_arm:
            terms = _moments(action.vector, reward, weight)
        else:
            row = -1 if action.index is None else jnp.where(is_arm, action.index, -1)
            played = jnp.equal(np.arange(len(self.recent[0])), row)  # a table is quicker than iota
            terms = jnp.where(played, weight, 0), jnp.where(played, _weighted(weight, reward), 0)
        return self._replace(seen=self.seen + 1, recent=jax.tree.map(jnp.add, self.recent, terms))

    def plus_other(self, vector: Vector, reward: Number, weight: Number) -> "_Totals":
        return self._replace(
            others=tuple(map(Sum.plus, self.others or (), _moments(vector, reward, weight)))
        )

    def folded(self) -> "_Totals":
        earlier = tuple(map(Sum.plus, self.earlier, self.recent))
        return self._replace(recent=jax.tree.map(jnp.zeros_like, self.recent), earlier=earlier)

    def factored(self, arms: Arms | None) -> tuple[Array, Array]:
        """The triangular R with R'R = V, and R^-T b."""
        gram, moment = (total.value for total in self.others or self.earlier)
        factor = jnp.linalg.cholesky(gram + self.reg * jnp.eye(len(gram)), upper=True)
        fitted = solve_triangular(factor, moment, trans="T")
        if arms is None or not self.by_arm:
            return factor, fitted
        # QR never forms V, and so loses only half as many digits.
        (counts, rewards), dim = (total.value for total in self.earlier), arms.shape[1]
        roots = jnp.sqrt(counts)
        rows = jnp.column_stack([arms * roots[:, None], rewards / jnp.where(roots > 0, roots, 1)])
        triangle = jnp.linalg.qr(jnp.vstack([rows, jnp.column_stack([factor, fitted])]), mode="r")
        return triangle[:dim, :dim], triangle[:dim, dim]


def _is_arm(arms: Arms | None, action: Action) -> Array:
    """Whether its vector is the row that its index names, and not, say, a multiple of it."""
    if arms is None or action.index is None:
        return jnp.array(False)
    return (pick(arms, action.index) == action.vector).all()


def _as_weight(given: Number) -> Number:
    weight = as_number("weight", given)
    [condition] = nonnegative(weight=weight)
    if is_traced(weight):
        return jnp.where(condition.holds, weight, jnp.nan)
    condition.enforce()
    return weight


def _is_unit(weight: Number) -> bool:
    """Whether it is known to be 1 while tracing, so that it need cost no work."""
    return isinstance(weight, float) and weight == 1


def _weighted(weight: Number, x: Number) -> Array:
    return jnp.asarray(x if _is_unit(weight) else weight * x)


def _moments(vector: Vector, reward: Number, weight: Number) -> tuple[Matrix, Vector]:
    return _weighted(weight, jnp.outer(vector, vector)), _weighted(weight, reward) * vector


@jax.custom_batching.custom_vmap
def _in_any_run(flag: Array) -> Array:
    """The flag itself, or under `vmap` one for the whole batch.

    `vmap` runs both sides of a `cond` whose flag differs between runs, in every round.
    """
    return flag


@_in_any_run.def_vmap
def _in_any_of(size: int, is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _in_any_run(flags.any()), False


def _epsilon(array: Array) -> float:
    return float(jnp.finfo(array.dtype).eps)
