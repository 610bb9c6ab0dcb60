"""One run given back whole, and the check that it is the run that a result recorded."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from jaxbandits.core import Environment, Policy
from jaxbandits.core.checks import as_integer
from jaxbandits.core.decimals import spelling_among
from jaxbandits.results.curves import Curves, at_case
from jaxbandits.theory.case import Case, Record, name_of
from jaxbandits.verdicts.rare import RareRun
from jaxbandits.verdicts.samples import Cost, Player, Sample
from jaxbandits.verdicts.scales import rounding_of

if TYPE_CHECKING:
    import xarray as xr

# Of a variable's largest size. Noise is drawn in float32, and its last place differs between
# devices and versions of JAX. Two runs that have parted ways differ by far more.
_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """One run, played again: what `Result.replay` and `Verdict.replay` return.

    Attributes:
        env: The run's own environment, which for a family is the instance that it drew.
        policy: The policy, with the defaults that depend on the problem filled in.
        data: The regret, action, reward, metrics, traces and probes, along "round". It has every
            round, or for a run that jumped, the last round of every hold. A rare run that was found
            by tilting also has its "noise", and the "tilt": the mean with which that was drawn.
        run: The run's number.
        mismatch: None if it matches the recorded run. Otherwise where it does not, as was warned.

    Examples:
        >>> import jaxbandits as jb
        >>> result = jb.simulate(jb.random_instance, jb.LinUCB(), horizon=1000, runs=64, record=2)
        >>> run = result.replay(7)
        >>> run
        <Replay of run 7 (round: 1000) of regret, action, arm, reward>
        >>> run.state(500).data.estimate.shape == run.env.theta.shape
        True
    """

    env: Environment
    policy: Policy
    data: "xr.Dataset"
    run: int
    mismatch: str | None
    _state_after: Callable[[int], PyTree] = field(repr=False)

    def state(self, t: int) -> PyTree:
        """The policy's state after round t, in NumPy arrays; with 0, that before round 1.

        No state is stored. The run is played on from the last one asked for, or from its start.
        """
        return self._state_after(t)

    def __repr__(self) -> str:
        names = ", ".join(sorted(map(str, self.data), key=lambda name: (name != "regret", name)))
        warning = f": {self.mismatch}" if self.mismatch else ""
        return f"<Replay of run {self.run} (round: {self.data.sizes['round']}) of {names}{warning}>"


class Source(Protocol):
    """Where a result's runs came from, and so can be played again. The engine implements it."""

    def replay(
        self,
        data: "xr.Dataset",
        settings: Record,
        case: Case,
        run: int | RareRun,
        until: int,
        original: object,
        probes: object,
    ) -> Replay:
        """Play a run of `case` up to round `until`, and compare it with what `data` recorded."""

    def cost(self, case: Case) -> Cost: ...

    def player(
        self,
        runs: "RecordedRuns",
        cases: Sequence[Case],
        rounds: np.ndarray,
        *,
        original: object = None,
        probes: object = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> AbstractContextManager[Player]:
        """Play further runs of some cases of the result that `runs` are from."""


@dataclass(frozen=True, eq=False)
class RecordedRuns:
    """The runs of one case of a result, which is all that a verdict knows of that result."""

    data: "xr.Dataset"
    settings: Record
    case: Case
    source: Source | None

    def sample(self, variable: str, rounds: ArrayLike | None) -> Sample:
        return Curves.of(self.data, variable, self.case).at(rounds).sample()

    @property
    def cost(self) -> Cost:
        return self.source.cost(self.case) if self.source else Cost(0.0, None)

    def replay(
        self, run: int | RareRun, until: int | None, original: object, probes: object
    ) -> Replay:
        """The run may be one that `settle` or `tail` played, and the result does not hold."""
        horizon = self.case.horizon
        until = as_integer("until", horizon if until is None else until, 1, horizon)
        return self._source.replay(
            self.data, self.settings, self.case, run, until, original, probes
        )

    def player(
        self, cases: Sequence[Case], rounds: np.ndarray, **options: Any
    ) -> AbstractContextManager[Player]:
        return self._source.player(self, cases, rounds, **options)

    @property
    def _source(self) -> Source:
        if self.source is None:
            raise ValueError("only a result that simulate or load gave can be played again")
        return self.source


def case_with(data: "xr.Dataset", cases: list[Case], labels: Record) -> Case:
    """The one case with those labels. An axis that it does not depend on need not be given."""
    named = (axis for axis in data["regret"].coords if axis not in ("run", "round"))
    axes = {str(axis): np.ravel(data[axis]).tolist() for axis in named}
    labels = {axis: spelling_among(x, axes.get(axis, [])) for axis, x in labels.items()}
    for axis, label in labels.items():
        if axis not in axes:
            raise ValueError(f"this result has the axes {[*axes]}, and none named {axis!r}")
        if np.ndim(label) or label not in axes[axis]:
            raise ValueError(f"{axis} must be one of {axes[axis]!s:.200}, got {label!r:.60}")
    fitting = [x for x in cases if all(x.labels.get(n, at) == at for n, at in labels.items())]
    if len(fitting) > 1:
        missing = {n: at for n, at in fitting[0].labels.items() if len(axes[n]) > 1}
        example = ", ".join(f"{n}={at!r}" for n, at in (missing | labels).items())
        raise ValueError(
            f"{len(fitting):,} cells have such a run{f' with {name_of(labels)}' * bool(labels)}: "
            f"choose one by its labels, such as {example}"
        )
    return fitting[0]


def recorded_run(data: "xr.Dataset", case: Case, run: int) -> "xr.Dataset":
    """What a result kept of one run, along "round". For a later run it has only the rounds."""
    if run not in data["run"]:
        return recorded_run(data, case, 0)[["round"]]
    others = {axis: 0 for axis in data["regret"].dims[:-2] if axis not in case.labels}
    kept = data[[name for name in data if "run" in data[name].dims]]
    kept = at_case(kept, case).isel(others).sel(run=run).sel(round=slice(None, case.horizon))
    # With statistics alone, the columns of the other horizons are empty.
    return kept.isel(round=kept["regret"].notnull().values)


def differences(
    case: Case, name: str, rounds: np.ndarray, then: np.ndarray, now: np.ndarray
) -> np.ndarray:
    """Where values differ by more than rounding. They have a row for each round."""
    rounding = rounding_of(case, name, rounds, then.min(axis=1), then.max(axis=1))
    slack = _TOLERANCE * np.abs(then[np.isfinite(then)]).max(initial=0) + rounding
    return ~np.isclose(now, then, 0, np.reshape(slack, (-1, 1)))


def first_mismatch(recorded: "xr.Dataset", replayed: "xr.Dataset", case: Case) -> str | None:
    """The first recorded round at which a replay differs by more than rounding, in words."""
    rounds = np.intersect1d(recorded["round"], replayed["round"])
    found = []
    for name in sorted(set(map(str, recorded)) & set(replayed)):
        then, now = (
            x[name].sel(round=rounds).values.reshape(len(rounds), -1) for x in (recorded, replayed)
        )
        differs = differences(case, name, rounds, then, now)
        if differs.any():
            at = np.unravel_index(differs.argmax(), differs.shape)
            found.append((rounds[at[0]], name, then[at], now[at]))
    if not found:
        return None
    t, name, then, now = min(found)
    return (
        f"the replay does not match the recorded run. At round {t:,}, {name} was {then:.6g} and is "
        f"now {now:.6g}. Either the code has changed, or something that it reads, or the run has "
        "parted ways at a near tie on another device, back end or version"
    )
