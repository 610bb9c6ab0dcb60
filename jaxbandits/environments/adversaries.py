"""Adversaries that compute each round's costs when asked, so that no table is stored."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import FiniteSet, row_of
from jaxbandits.core import Action, ActionSet, checks
from jaxbandits.core.annotations import ArrayInput, Key, Noise, Number, Round, State
from jaxbandits.core.arrays import namespace, pick
from jaxbandits.core.checks import Checked, Condition
from jaxbandits.core.draws import key_shape, unit_uniform
from jaxbandits.core.labels import labels_of, matched
from jaxbandits.core.problem import CostBounds

Box = tuple[Number, Number]  # the least and the greatest costs
CostRule = Callable[[Round, Key], ArrayLike]
_ALTERNATING = np.array([[1, 0], [0, 1], [1 / 3, 2 / 3]])


class Adversary(Checked):
    """Chooses a cost vector each round. One that overrides `observe` counts as adaptive."""

    def init(self, dim: int, key: Key) -> State:
        """The state before round 1."""
        return None

    def draw(self, dim: int, key: Key) -> Noise:
        """One round's randomness."""
        return key

    @abstractmethod
    def costs(self, state: State, t: Round, noise: Noise) -> Array:
        """Round t's costs: one for each coordinate, or one for all."""

    def observe(self, state: State, action: Action) -> State:
        """The state after seeing the action just played."""
        return state

    def _as_seen(self, actions: ActionSet, action: Action) -> Action:
        """What `observe` is given."""
        return action

    def box(self) -> Box | None:
        """The least and the greatest value of the costs, by coordinate or for all, if known."""
        return None

    def bounds(self, actions: ActionSet) -> CostBounds | None:
        """The bounds on the costs that learners are told; by default those that `box` implies."""
        box = self.box()
        return None if box is None else CostBounds.of_box(actions, *box)


class Alternating(Adversary):
    """The costs on which Follow The Leader's regret is T/2, for two coordinates.

    From section 2.1.1 of Mansour's lecture: (1/3, 2/3), and then (1, 0) and (0, 1) in turn.
    """

    def costs(self, state: None, t: Round, noise: Noise) -> Array:
        return pick(jnp.asarray(_ALTERNATING), jnp.where(t == 1, 2, t % 2))

    def bounds(self, actions: ActionSet) -> CostBounds:
        return CostBounds.of_rows(actions, _ALTERNATING)


class Zigzag(Adversary):
    """Every coordinate costs -1 for `lead` steps, and then +1 and -1 in turn.

    On the actions -1 and +1, with `lead` = 1 / eta and T - `lead` even, FPL's mean regret is
    exactly eta T + 1 / eta, which shows that Theorem 1 is tight. Each step lasts `hold` rounds.
    """

    lead: int
    hold: int

    def __init__(self, lead: int, hold: int = 1) -> None:
        self.lead, self.hold = checks.as_count("lead", lead, 0), checks.as_count("hold", hold)

    def costs(self, state: None, t: Round, noise: Noise) -> Array:
        late = (t - 1) // self.hold - self.lead
        return jnp.where((late >= 0) & (late % 2 == 0), 1.0, -1.0)

    def box(self) -> Box:
        return -1, 1


class _Random(Adversary):
    def draw(self, dim: int, key: Key) -> Array:
        return unit_uniform(key, (dim,))


class UniformCosts(_Random):
    """Independent costs, uniform between `low` and `high`: numbers, or one for each coordinate."""

    low: Number
    high: Number

    def __init__(self, low: ArrayInput = 0.0, high: ArrayInput = 1.0) -> None:
        self.low, self.high = checks.as_coordinates("low", low), checks.as_coordinates("high", high)
        self.high = matched("high", self.high, labels_of(self.low))

    def conditions(self) -> Iterator[Condition]:
        return _ordered(self.low, self.high)

    def costs(self, state: None, t: Round, noise: Array) -> Array:
        return self.low + (self.high - self.low) * noise

    def box(self) -> Box:
        return self.low, self.high


class BernoulliCosts(_Random):
    """Independent costs of 1, with the probabilities `means`, and otherwise 0."""

    means: Number

    def __init__(self, means: ArrayInput = 0.5) -> None:
        self.means = checks.as_coordinates("means", means)

    def conditions(self) -> Iterator[Condition]:
        within = namespace(self.means).all((self.means >= 0) & (self.means <= 1))
        yield Condition(within, "means must lie between 0 and 1")

    def costs(self, state: None, t: Round, noise: Array) -> Array:
        return (noise < self.means).astype(float)

    def box(self) -> Box:
        return 1.0 * (self.means == 1), 1.0 * (self.means > 0)


class RandomSigns(_Random):
    """Fair signs. On `Hypercube(d)` every learner's mean regret is about d sqrt(2 T / pi)."""

    def costs(self, state: None, t: Round, noise: Array) -> Array:
        return jnp.where(noise < 0.5, -1.0, 1.0)

    def box(self) -> Box:
        return -1, 1


class SwitchingCosts(Adversary):
    """The rows of `phases`, of shape (phases, dim), in a cycle, each for `period` rounds."""

    phases: Array
    period: int

    def __init__(self, phases: ArrayInput, period: int) -> None:
        self.phases = checks.as_array("phases", phases, ("phases", "dim"))
        self.period = checks.as_count("period", period)

    def conditions(self) -> Iterator[Condition]:
        return checks.finite(phases=self.phases)

    def costs(self, state: None, t: Round, noise: Noise) -> Array:
        return pick(self.phases, (t - 1) // self.period % len(self.phases))

    def bounds(self, actions: ActionSet) -> CostBounds:
        return CostBounds.of_rows(actions, self.phases)


class Congestion(_Random):
    r"""Delays that rise and fall, each link with its own rush hour.

    Link $i$ costs `base` times $1 + a \sin^2(\pi (t / P + \phi_i)) + j u$, with $a$ the
    `amplitude`, $P$ the `period`, $j$ the `jitter` and $u$ uniform on [0, 1]. The phases $\phi_i$
    are $i$ times the golden ratio, which spreads them evenly, and are the same in every run.
    """

    base: Number
    amplitude: float
    period: float
    jitter: float

    def __init__(
        self, base: ArrayInput, amplitude: float = 1.0, period: float = 1000, jitter: float = 0.1
    ) -> None:
        self.base = checks.as_coordinates("base", base)
        self.amplitude = checks.as_number("amplitude", amplitude)
        self.period = checks.as_number("period", period)
        self.jitter = checks.as_number("jitter", jitter)

    def conditions(self) -> Iterator[Condition]:
        yield from checks.nonnegative(base=self.base, amplitude=self.amplitude, jitter=self.jitter)
        yield from checks.positive(period=self.period)

    def costs(self, state: None, t: Round, noise: Array) -> Array:
        phases = np.arange(len(noise)) * (1 + math.sqrt(5)) / 2 % 1
        rush = jnp.sin(jnp.pi * (t % self.period / self.period + phases)) ** 2
        return self.base * (1 + self.amplitude * rush + self.jitter * noise)

    def box(self) -> Box:
        return self.base, self.base * (1 + self.amplitude + self.jitter)


class Crowding(Adversary):
    """An adaptive adversary: a coordinate costs `base`, plus `strength` times its recent use.

    Use is a moving average of min(|a|, 1) over past actions, which keeps the share `memory` of
    itself each round. With `memory=0`, whatever was played last round costs more in this one.
    """

    base: Number
    strength: Number
    memory: float

    def __init__(
        self, base: ArrayInput = 0.0, strength: ArrayInput = 1.0, memory: float = 0.9
    ) -> None:
        self.base = checks.as_coordinates("base", base)
        self.strength = checks.as_coordinates("strength", strength)
        self.memory = checks.as_number("memory", memory)

    def conditions(self) -> Iterator[Condition]:
        yield from checks.finite(base=self.base)
        yield from checks.nonnegative(strength=self.strength, memory=self.memory)
        yield Condition(self.memory < 1, "memory must be below 1", self.memory)

    def init(self, dim: int, key: Key) -> Array:
        return jnp.zeros(dim)

    def costs(self, state: Array, t: Round, noise: Noise) -> Array:
        return self.base + self.strength * state

    def observe(self, state: Array, action: Action) -> Array:
        return self.memory * state + (1 - self.memory) * jnp.minimum(jnp.abs(action.vector), 1)

    def box(self) -> Box:
        return self.base, self.base + self.strength


class Reacting(Adversary):
    """An adaptive adversary, which looks up its costs by the last action.

    Row i of `table` is the costs after arm i or, where arms are not listed, after an action whose
    greatest coordinate is the i-th. A mix of listed arms counts as the nearest. Round 1 has row 0.
    A table of shape (phases, rows, dim) is a cycle of such tables, one a round.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.Adversarial(jb.Simplex(2), jb.Reacting([[1, 0], [0, 1]]))
        >>> jb.simulate(env, jb.Constant([0, 1]), horizon=10, runs=1).summary()["mean"].item()
        8.0
    """

    table: Array

    def __init__(self, table: ArrayInput) -> None:
        try:
            self.table = checks.as_array("table", table, ("phases", "rows", "dim"))
        except ValueError:
            self.table = checks.as_array("table", table, ("rows", "dim"))

    def conditions(self) -> Iterator[Condition]:
        return checks.finite(table=self.table)

    def init(self, dim: int, key: Key) -> Array:
        return jnp.zeros((), int)

    def costs(self, state: Array, t: Round, noise: Noise) -> Array:
        phase = (t - 1) % len(self.table) if self.table.ndim == 3 else 0
        return pick(self._rows, phase * self.table.shape[-2] + state)

    def observe(self, state: Array, action: Action) -> Array:
        return jnp.asarray(action.index, state.dtype)

    def _as_seen(self, actions: ActionSet, action: Action) -> Action:
        if not isinstance(actions, FiniteSet):
            return Action(action.vector, action.vector.argmax())
        row = row_of(actions, action)
        nearest = jnp.square(actions.vertices() - action.vector[None]).sum(axis=1).argmin()
        return Action(action.vector, jnp.where(row < 0, nearest, row))

    def bounds(self, actions: ActionSet) -> CostBounds:
        is_listed = isinstance(actions, FiniteSet)
        rows = len(actions.vertices()) if is_listed else actions.dim
        reason = f"with a row for each {'arm' if is_listed else 'coordinate'}"
        checks.expect_shape(
            "table", self.table, (*self.table.shape[:-2], rows, actions.dim), reason
        )
        return CostBounds.of_rows(actions, self._rows)

    @property
    def _rows(self) -> Array:
        return self.table.reshape(-1, self.table.shape[-1])


class CostFunction(Adversary):
    """Costs from your own JAX function of the round and a key, `function(t, key)`.

    `low` and `high` bound them, for all coordinates or for each. Policies tune themselves to that
    range, and a cost outside it is an error.
    """

    function: CostRule = eqx.field(static=True)
    low: Number | None
    high: Number | None

    def __init__(
        self, function: CostRule, low: ArrayInput | None = None, high: ArrayInput | None = None
    ) -> None:
        if (low is None) != (high is None):
            raise ValueError("low and high must be given together")
        self.function = checks.as_function("costs", function, t=1, key=key_shape())
        self.low = None if low is None else checks.as_coordinates("low", low)
        self.high = None if high is None else checks.as_coordinates("high", high)
        self.high = matched("high", self.high, labels_of(self.low))

    def conditions(self) -> Iterable[Condition]:
        return _ordered(*box) if (box := self.box()) else ()

    def costs(self, state: None, t: Round, noise: Array) -> Array:
        return jnp.asarray(self.function(t, noise), float)

    def box(self) -> Box | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


def _ordered(low: Number, high: Number) -> Iterator[Condition]:
    if np.ndim(low) and np.ndim(high):
        checks.expect_shape("high", high, np.shape(low), "to match low")
    yield from checks.finite(low=low, high=high)
    yield Condition(namespace(low, high).all(low <= high), "low must not exceed high")
