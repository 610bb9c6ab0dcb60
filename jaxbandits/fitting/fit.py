"""`fit`: choose the number of states, fit a model, and report its uncertainty."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxbandits.actions.finite import FiniteSet, as_action_set
from jaxbandits.core import ActionSet
from jaxbandits.core.annotations import ArrayInput
from jaxbandits.core.checks import as_integer, check_level
from jaxbandits.core.labels import Labels, labelled, labels_of, order_for, with_fields
from jaxbandits.environments.dynamical import DynamicalLinear
from jaxbandits.fitting import armax

if TYPE_CHECKING:
    import pandas as pd

    from jaxbandits.fitting.logs import Logs

_USUAL_ORDERS = range(5)
_MAX_ORDER = 16
_ROWS_PER_PARAMETER = 2
_LEAST_DOF = 3  # with fewer, Student's law has no variance
_MAX_REMOTENESS = 1.5
_RESPONSE_LENGTH = 128
_CANDIDATES_SHOWN = 10
_DRAWS = 4000  # of h, from which each candidate's chance of being best is counted


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` returns. Printing it gives the whole report.

    The tables have the columns "estimate", "low" and "high". What the logs cannot identify has an
    infinite interval, and its estimate is only a convention: no effect in any direction in which
    the logged actions never varied.

    Attributes:
        env: The fitted system, ready for `simulate`. It leaves out the baseline and covariates.
        effects: For each channel, its coordinate of h: what one unit earns in the long run.
        differences: For each pair of channels, the first one's effect less the second's.
        candidates: The splits, likeliest first, with their "chance" of being best, and what each
            earns a round beyond the mean logged action.
        order: The number of states.
        held_out_errors: By order, the root mean square error in predicting each of the last quarter
            of the rows from those before it, with a fit to the first three quarters.
        level: The coverage of the intervals.
        notes: What the logs cannot identify, and any reason for doubt.
    """

    env: DynamicalLinear
    effects: "pd.DataFrame"
    differences: "pd.DataFrame"
    candidates: "pd.DataFrame"
    order: int
    held_out_errors: "pd.Series"
    level: float
    notes: tuple[str, ...]

    @property
    def h(self) -> np.ndarray:
        """The estimates of `effects`, as an array."""
        return self.effects["estimate"].to_numpy()

    def __repr__(self) -> str:
        tables = {
            "Long-run effect of one unit": self.effects,
            "Differences": self.differences,
            "Likeliest best splits": self.candidates.head(_CANDIDATES_SHOWN),
        }
        head = (
            f"Order {self.order}, held-out error {self.held_out_errors[self.order]:.4g}, "
            f"{self.level:.0%} intervals"
        )
        shown = [
            f"{title}\n{table.to_string(float_format='{:.4g}'.format)}"
            for title, table in tables.items()
            if len(table)
        ]
        return "\n\n".join([head, *shown, *self.notes])


def fit(
    actions: ArrayInput,
    rewards: ArrayInput,
    *,
    covariates: ArrayInput | None = None,
    groups: ArrayInput | None = None,
    baseline: bool = True,
    candidates: ActionSet | ArrayInput | None = None,
    order: int | None = None,
    level: float = 0.95,
) -> Fit:
    """Fit a `DynamicalLinear` to logs, such as a weekly spend by channel and the sales.

    Ho-Kalman gives a start, and L-BFGS then lowers the error in predicting each reward from the
    past, over stable systems alone. The baseline, the covariates and the initial state are fitted
    with it. Intervals come from the delta method. They are widened to cover those of the next order
    up, because a model that is too short misses the tail of an effect.

    Args:
        actions: A DataFrame or an array, with a column for each channel and a row for each round.
            If its index holds dates, the rows are put in their order, and none may be missing.
        rewards: One for each row. All pandas objects are matched by their labels.
        covariates: Further columns, such as the season, that add to the reward of their own round.
            A text or categorical column gives each of its values a level.
        groups: For logs of several regions or products, each row's; or the name of the column or
            index level of `actions` that says so. They share one system, and each has a state and
            a baseline of its own.
        baseline: Whether there is a constant reward that no action earns.
        candidates: The splits to compare, as an array or an action set with few vertices, such as a
            `BudgetPolytope`; by default the logged ones.
        order: The number of states; by default the best from 0 to 4 on held-out rows.
        level: The coverage of the intervals.

    Examples:
        >>> import jaxbandits as jb
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> spend = rng.uniform(size=(60, 2))
        >>> sales = spend @ [2.0, 1.0] + 0.01 * rng.normal(size=60)
        >>> jb.fit(spend, sales, order=0).h.round(1)
        array([2., 1.])
    """
    import pandas as pd

    from jaxbandits.fitting.logs import Logs, align

    check_level(level, is_coverage=True)
    given = align({"actions": actions, "rewards": rewards, "covariates": covariates}, groups)
    logs = Logs.of(given, bool(baseline))
    candidates = _by_channel(candidates, given.tables["actions"].columns)
    playable, splits, left_out = _comparable(logs, candidates)
    rows, trained = len(logs.actions), logs.training_rows()
    orders = _orders(logs, order, trained.sum())

    def model(order: int, used: np.ndarray, is_restricted: bool = False) -> armax.Model:
        start = armax.starting_point(logs.signals, order, orders[-1] + 1, used)
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            return jax.device_get(armax.refine(start, logs.signals, order, used, is_restricted))

    errors = [np.sqrt(np.square(model(n, trained).errors[~trained]).mean()) for n in orders]
    order = orders[int(np.argmin(errors))]
    every_row = np.full(rows, True)
    chosen, longer = model(order, every_row), model(order + 1, every_row, is_restricted=True)
    dof, longer_dof = (rows - _parameters(logs, n) for n in (order, order + 1))
    shift = longer.h - chosen.h
    variance = np.square(longer.errors).sum() / longer_dof
    covariance = np.asarray(longer.h_covariance) * variance + np.outer(shift, shift)
    # Satterthwaite's degrees of freedom: the noise's long-run level is itself an estimate.
    effective_dof = max(1 / (1 / longer_dof + 2 * variance * longer.log_gain_variance), _LEAST_DOF)
    covariance = logs.in_original_units(logs.in_original_units(covariance).T)
    if not np.isfinite(np.r_[errors, covariance.ravel(), effective_dof]).all():
        raise FloatingPointError("the fit gave a NaN: try a lower order, or fewer covariates")
    estimate = _Estimate(
        logs, logs.in_original_units(np.asarray(chosen.h)), covariance, effective_dof, level
    )
    ranked = estimate.candidates(splits)
    caveats = [*_caveats(logs, np.array(ranked.index[0]), left_out)]
    for caveat in caveats:
        warnings.warn(caveat, UserWarning, stacklevel=2)
    system = _system(logs, chosen, order, dof, playable)
    axes = [given.tables["actions"].columns]
    return Fit(
        with_fields(system, {"theta": labelled(system.theta, axes)}, axes),
        estimate.effects(),
        estimate.differences(),
        ranked,
        order,
        pd.Series(errors, pd.Index(orders, name="order")) * logs.reward_scale,
        level,
        (*_unidentified(logs), *caveats),
    )


class _Estimate(NamedTuple):
    """Student's distribution for h, on the directions that the logs identify."""

    logs: "Logs"
    h: np.ndarray
    covariance: np.ndarray
    dof: float
    level: float

    def effects(self) -> "pd.DataFrame":
        return self._table(np.eye(len(self.h))).set_axis(self.logs.channels)

    def differences(self) -> "pd.DataFrame":
        axes, names = np.eye(len(self.h)), self.logs.channels
        pairs = list(itertools.combinations(range(len(names)), 2))
        contrasts = np.array([axes[i] - axes[j] for i, j in pairs]).reshape(-1, len(names))
        return self._table(contrasts).set_axis([f"{names[i]} - {names[j]}" for i, j in pairs])

    def candidates(self, splits: np.ndarray) -> "pd.DataFrame":
        import pandas as pd
        import scipy.stats

        law = scipy.stats.multivariate_t(self.h, self.covariance, self.dof, allow_singular=True)
        draws = law.rvs(_DRAWS, random_state=0).reshape(_DRAWS, -1)
        wins = np.bincount([(splits @ h).argmax() for h in draws], minlength=len(splits))
        gains = self._table(splits - self.logs.actions.mean(axis=0), np.inf)
        gains.insert(0, "chance", wins / _DRAWS)
        gains.index = pd.MultiIndex.from_arrays(splits.T, names=self.logs.channels)
        return gains.sort_values(["chance", "estimate"], ascending=False)

    def _table(self, contrasts: np.ndarray, size: float = 0.0) -> "pd.DataFrame":
        import pandas as pd
        import scipy.stats

        variances = np.maximum((contrasts @ self.covariance * contrasts).sum(axis=1), 0)
        margins = scipy.stats.t.ppf((1 + self.level) / 2, self.dof) * np.sqrt(variances)
        margins = np.where(self.logs.identifies(contrasts, size), margins, np.inf)
        values = contrasts @ self.h
        return pd.DataFrame({"estimate": values, "low": values - margins, "high": values + margins})


def _parameters(logs: "Logs", order: int) -> int:
    """Those of a, c and each group's initial state; of b; and of the covariates."""
    groups, covariates = logs.signals.starts.shape[1], logs.signals.covariates.shape[1]
    return (2 + groups) * order + (order + 1) * logs.mixing.shape[1] + covariates


def _orders(logs: "Logs", order: int | None, trained: int) -> list[int]:
    """The orders to try. The intervals need enough rows for one order above the highest."""
    asked = _USUAL_ORDERS if order is None else [as_integer("order", order, 0, _MAX_ORDER)]
    orders = [n for n in asked if _ROWS_PER_PARAMETER * _parameters(logs, n + 1) <= trained]
    if not orders:
        needed = -(-4 * _ROWS_PER_PARAMETER * _parameters(logs, asked[0] + 1) // 3)
        raise ValueError(
            f"actions has {len(logs.actions)} rows, and order {asked[0]} with these channels, "
            f"covariates and groups needs about {needed}"
        )
    return orders


def _by_channel(
    candidates: ActionSet | ArrayInput | None, channels: Labels
) -> ActionSet | np.ndarray | None:
    """The candidates, with their columns in the order of the logs'."""
    if candidates is None:
        return None
    given = as_action_set(candidates)
    order = order_for("candidates", labels_of(given), channels)
    return given if order is None else np.asarray(given.vertices())[:, order]


def _comparable(
    logs: "Logs", candidates: ActionSet | ArrayInput | None
) -> tuple[ActionSet, np.ndarray, int]:
    """The candidates that the logs can evaluate, as a set and as rows, and the number left out."""
    given = as_action_set(np.unique(logs.actions, axis=0) if candidates is None else candidates)
    if given.dim != len(logs.channels):
        raise ValueError(f"candidates must have {len(logs.channels)} channels, got {given.dim}")
    splits = np.unique(np.asarray(given.vertices()), axis=0)
    offsets = splits - logs.actions.mean(axis=0)
    spread = np.linalg.norm(logs.actions.std(axis=0))
    known = logs.identifies(offsets, float(spread)) | (candidates is None)
    if not known.any():
        raise ValueError(f"candidates cannot be compared. {next(_unidentified(logs))}")
    return given if known.all() else FiniteSet(splits[known]), splits[known], int((~known).sum())


def _system(
    logs: "Logs", model: armax.Model, order: int, dof: int, actions: ActionSet
) -> DynamicalLinear:
    a, c = np.asarray(model.a), np.asarray(model.c)
    responses = [armax.impulse_response(b, a, _RESPONSE_LENGTH) for b in np.asarray(model.b).T]
    markov = logs.in_original_units(np.column_stack(responses))
    A, B, omega = armax.ho_kalman(markov[1:], order)
    error = logs.reward_scale * np.sqrt(np.square(model.errors).sum() / dof)
    noise, state_noise = armax.noise_levels(
        A, omega, error * armax.impulse_response(c, a, _RESPONSE_LENGTH)
    )
    return DynamicalLinear(
        actions,
        A=A,
        B=B,
        omega=omega,
        theta=markov[0],
        noise_std=noise,
        state_noise_std=state_noise,
    )


def _unidentified(logs: "Logs") -> Iterator[str]:
    for direction in logs.unseen.T:
        weights = direction / direction[np.abs(direction).argmax()]
        if np.allclose(weights, 1, atol=0.02):
            yield (
                "The total spend never moved on its own, so only the differences between channels "
                "are identified, and not what the budget as a whole earns."
            )
        else:
            pairs = zip(weights, logs.channels, strict=True)
            mix = " ".join(f"{w:+.2g} * {name}" for w, name in pairs if abs(w) > 0.005)
            yield f"The mix {mix} never moved on its own, so its effect is not identified."


def _caveats(logs: "Logs", best: np.ndarray, left_out: int) -> Iterator[str]:
    if left_out:
        yield f"{left_out} candidates are left out: they change what the logs held fixed."
    if (remoteness := logs.remoteness(best)) > _MAX_REMOTENESS:
        yield (
            f"The best split lies {remoteness:.1f} times as far out as any logged one: "
            "it rests on the reward staying linear that far."
        )
    if logs.reacted():
        yield (
            "The actions reacted to past rewards, so h is right only if the model also captures "
            "the noise and all that drove those decisions."
        )
