"""What a learner is told: before play, and after each round."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.action import Action
from jaxbandits.core.action_set import ActionSet
from jaxbandits.core.annotations import Array, Count, Flag, Number, Rows, State, Vector
from jaxbandits.core.arrays import map_in_batches
from jaxbandits.core.checks import Checked, scalar_fields

FeedbackKind = Literal["bandit", "semi", "full"]
FEEDBACK_KINDS = ("bandit", "semi", "full")  # each reveals all that the one before it does
Told = tuple[tuple[str, float], ...]  # by name, bounds that replace those an environment declares


class Feedback(eqx.Module):
    """What a learner sees after a round.

    `reward` is what the action earned. `rewards` is the round's reward vector: whole under full
    feedback, zero wherever the action is zero under semi-bandit feedback, and None otherwise.

    Where rewards come late, `action` is the earlier action that earned this one, and `arrived` says
    whether any has come yet. `Policy.update` is then called only on arrival, and with that action.
    `earned` is then this round's own reward, which can be traced but is hidden from the policy.

    Under a `RandomDelay` several may arrive at once, and a policy is shown each as a `Feedback` of
    its own. The round as a whole, as traces and probes see it, has their sum for `reward` and the
    oldest one's `action`. To step such an environment by hand, call
    `feedback.arrivals.fold(function, state)`, which applies `function(state, feedback)` to each.
    """

    reward: Array
    rewards: Vector | None = None
    action: Action | None = None
    arrived: Flag | None = None
    earned: Array | None = None
    arrivals: "Arrivals | None" = None


class Arrivals(eqx.Module):
    """The rewards that arrive in one round, oldest first, as a linked list of a table's rows."""

    first: Array  # a row past the last ends the list
    following: Array
    actions: Action
    rewards: Array

    def at(self, row: Array) -> Feedback:
        action = jax.tree.map(lambda rows: rows[row], self.actions)
        return Feedback(self.rewards[row], None, action, jnp.array(True))

    def fold(self, function: Callable[[State, Feedback], State], state: State) -> State:
        def take(carry: tuple[Array, State]) -> tuple[Array, State]:
            row, state = carry
            return self.following[row], function(state, self.at(row))

        return jax.lax.while_loop(lambda x: x[0] < len(self.rewards), take, (self.first, state))[1]


class CostBounds(Checked):
    """What holds of every cost vector c and all actions a, a'.

    Attributes:
        low: The least cost `<a, c>`.
        high: The greatest cost.
        gap: $W$, a bound on `<a - a', c>`.
        l1: A bound on the l1 norm of c, which Mansour's lecture calls $s$.
        l2: A bound on its Euclidean norm.
        entry_low: The least coordinate of c.
        entry_high: The greatest coordinate.
    """

    low: Number
    high: Number
    gap: Number
    l1: Number
    l2: Number
    entry_low: Number
    entry_high: Number

    @property
    def size(self) -> Array:
        """$R$, a bound on `|<a, c>|`."""
        return jnp.maximum(self.high, -self.low)

    @classmethod
    def of_rows(cls, actions: ActionSet, rows: Rows, count: Number = jnp.inf) -> Self:
        """The exact bounds for the first `count` of some cost vectors."""

        def sizes(c: Array) -> Array:
            low, high = -actions.support(-c), actions.support(c)
            norms = jnp.abs(c).sum(), jnp.linalg.norm(c)
            return jnp.stack([-low, high, high - low, *norms, -c.min(), c.max()])

        by_row = map_in_batches(sizes, jnp.asarray(rows, float))
        most = jnp.where(jnp.arange(len(by_row))[:, None] < count, by_row, -jnp.inf).max(axis=0)
        return cls(-most[0], most[1], most[2], most[3], most[4], -most[5], most[6])

    @classmethod
    def of_box(cls, actions: ActionSet, low: Number, high: Number) -> Self:
        """Bounds for costs whose coordinates lie between `low` and `high`."""
        low, high = (jnp.broadcast_to(jnp.asarray(x, float), (actions.dim,)) for x in (low, high))
        middle, half, box = (low + high) / 2, (high - low) / 2, actions.box

        def most(centre: Array) -> Array:
            """A bound on <a, centre> + <|a|, half>. The first form is exact if no a is negative."""
            if (arms := actions.fixed_arms) is not None:
                return (arms @ centre + jnp.abs(arms) @ half).max()
            shifted = actions.support(centre + half) + 2 * half @ jnp.maximum(-box[0], 0)
            by_box = half @ jnp.abs(box).max(axis=0)
            by_norm = actions.max_norm * jnp.linalg.norm(half)
            return jnp.minimum(shifted, actions.support(centre) + jnp.minimum(by_box, by_norm))

        cheapest, dearest = -most(-middle), most(middle)
        spread = actions.support(middle) + actions.support(-middle) + actions.diameter * half.max()
        corner = jnp.abs(middle) + half
        norms = corner.sum(), jnp.linalg.norm(corner)
        gap = jnp.minimum(dearest - cheapest, spread)
        return cls(cheapest, dearest, gap, *norms, low.min(), high.max())

    @classmethod
    def of_norms(cls, size: Number, l1: Number) -> Self:
        """The bounds implied by `|<a, c>| <= size` and by an l1 norm of at most `l1`."""
        return cls(-size, size, 2 * size, l1, l1, -l1, l1)


class Dynamics(Checked):
    """Declared bounds on a hidden state `x' = A x + B u` that is seen through `<omega, x>`.

    They promise `|A^k| <= phi * rho^k` for every k. The defaults describe a world with no memory.
    """

    rho: Number = 0.0
    phi: Number = 1.0
    omega_bound: Number = 0.0
    input_bound: Number = 0.0  # on the spectral norm of B
    state_bound: Number = 0.0


class Problem(Checked):
    """All that a learner may know before play. A bound that is None has not been declared.

    Attributes:
        actions: The action set.
        horizon: The number of rounds. Under `simulate` it is a traced integer.
        feedback: "bandit", "semi" or "full".
        noise_std: The noise is subgaussian with this scale.
        theta_bound: A bound on the Euclidean norm of the reward parameter.
        costs: Bounds on an adversary's costs, which are the rewards negated.
        dynamics: Bounds on the hidden state, if there is one.
        actions_change: Whether each round offers other actions. The engine sets it.
        delay: The most rounds by which a reward comes late.
        budget: The most that an attacker changes the rewards by, in all.
    """

    actions: ActionSet
    horizon: Count
    feedback: FeedbackKind = eqx.field(static=True, default="bandit")
    noise_std: ArrayLike | None = None
    theta_bound: ArrayLike | None = None
    costs: CostBounds | None = None
    dynamics: Dynamics | None = None
    actions_change: bool = eqx.field(static=True, default=False)
    delay: int = eqx.field(static=True, default=0)
    budget: ArrayLike | None = None

    def bound(self, name: str, given: object = None) -> Any:
        """`given` if it is set, and otherwise the declared bound of that name."""
        value = getattr(self, name) if given is None else given
        if value is None:
            raise ValueError(
                f"the policy needs {name}, which this environment does not declare: "
                "set the policy's parameters by hand, or give the environment bounds to declare"
            )
        return value

    def fixed_actions(self, policy: object) -> ActionSet:
        """The actions, for a policy that cannot work if they change."""
        if self.actions_change:
            raise ValueError(
                f"policy {type(policy).__name__} needs the same actions in every round, "
                "but this environment changes them"
            )
        return self.actions


def declared_numbers(problem: Problem) -> dict[str, Number]:
    """Its bounds, by the names under which a result records them."""
    own = {
        name: x for name, x in scalar_fields(problem).items() if name not in ("horizon", "delay")
    }
    costs = {f"cost_{name}": x for name, x in scalar_fields(problem.costs).items()}
    return own | scalar_fields(problem.dynamics) | costs


def with_numbers(problem: Problem, numbers: Mapping[str, Number]) -> Problem:
    """The problem with some of its `declared_numbers` replaced."""

    def changed(part: Any, prefix: str = "") -> Any:
        names = (name for name in scalar_fields(part) if prefix + name in numbers)
        fields = {name: jnp.asarray(numbers[prefix + name], float) for name in names}
        return part.replace(**fields) if fields else part

    costs, dynamics = changed(problem.costs, "cost_"), changed(problem.dynamics)
    return changed(problem).replace(costs=costs, dynamics=dynamics) if numbers else problem
