"""Runs of one cell, each under a tilt of its own, on one compilation."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core import Environment, Identifying, Policy
from jaxbandits.core.checks import is_number
from jaxbandits.engine.batching import Segment, signature_of
from jaxbandits.engine.collect import check_probes, completed, constants_of
from jaxbandits.engine.dispatch import Dispatcher, Task
from jaxbandits.engine.failures import failure_of
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import enforce_review
from jaxbandits.engine.play import stepping
from jaxbandits.engine.play.diagnostics import Step, trace_for
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.play.program import Program, code_for, partitioned
from jaxbandits.engine.rare.proposal import Component, Proposal, room_for
from jaxbandits.engine.runs import Batch, Runs
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.tracing import depends_on_input, on_device, without_keys
from jaxbandits.engine.workers import Stretch
from jaxbandits.environments.contexts import ArmSource
from jaxbandits.environments.delays import RandomDelay
from jaxbandits.environments.tilted import (
    LOG_RATIO,
    LOG_WEIGHT,
    Mixture,
    Tilt,
    Tilted,
    noise_source,
    why_untiltable,
)
from jaxbandits.theory.case import Case
from jaxbandits.theory.ranges import is_censored
from jaxbandits.verdicts.rare import POLICY, Event

_MOST_RECORDED = 2**19  # values of one output, in a batch
_NEVER_FALL = "distance", "escaped", "potential", "log_det"


class Played(NamedTuple):
    """Each array has an entry for each run.

    Attributes:
        is_clear: Whether it happens by twice the allowance for rounding.
        log_weights: Those that the proposal gives.
        log_ratios: Of each run's own tilt to the true law.
        values: The variable at the event's last round.
        samples: The rounds played.
        is_open: Whether the horizon cut it short while it might yet happen.
    """

    numbers: np.ndarray
    scores: np.ndarray
    happens: np.ndarray
    is_clear: np.ndarray
    log_weights: np.ndarray
    log_ratios: np.ndarray
    values: np.ndarray
    samples: np.ndarray
    is_open: np.ndarray


class TiltedRuns:
    """Where the environment cannot be tilted, the runs are plain, and `why_plain` says why."""

    def __init__(
        self,
        cell: Cell,
        case: Case,
        event: Event,
        seed: int,
        options: Options,
        dispatcher: Dispatcher,
    ) -> None:
        self.why_plain, self.horizon, self.seed = why_untiltable(cell.env), case.horizon, seed
        self.event, self.dtype = (
            _at_fewest_rounds(event, cell, case, options),
            options.dtype,
        )
        self._cell, self._case, self._options, self._dispatcher = cell, case, options, dispatcher
        self.dim = 1 if self.why_plain else case.declared["dim"]
        self.is_gaussian = not self.why_plain and noise_source(cell.env).noise == "gaussian"
        self.room, varies = room_for(self.is_gaussian), cell.drawn
        self._split = len([x for x in jax.tree.leaves(cell.env) if is_number(x)])
        if not self.why_plain:
            blank = self.proposal([])
            tilt = rows_of(blank.draw(1, np.random.default_rng(0)), 0)
            first = self._split + len(jax.tree.leaves(blank.mixture))
            cell, options = tilted(cell, options, blank.mixture, tilt)
            own = range(first, first + len(jax.tree.leaves(tilt)))
            varies = tuple(x or i in own for i, x in enumerate(cell.drawn))
        code = code_for(signature_of([cell], trace_for(event.variable), options))
        self.program = Program.of(code, options.backend_for(code, self._cell.name), varies)

    @property
    def grain(self) -> float:
        """How far rounding can move the mean of all rewards, in its standard errors."""
        truth = self._case.truth
        if self.why_plain or noise_source(self._cell.env).noise == "bernoulli":
            return 0.0
        size, std = truth["max_norm"] * truth["theta_norm"], np.asarray(truth["noise_std"])
        ratio = np.max(size / np.where(std > 0, std, np.inf))
        return float(np.finfo(self.dtype).eps) / 2 * float(ratio) * self.horizon**0.5

    def proposal(self, components: list[Component]) -> Proposal:
        return Proposal(components, self.dim, self.is_gaussian)

    def play(self, mixture: Mixture, tilts: Tilt, numbers: range) -> Played:
        if self._cell.family:
            self._cell.family.check(numbers)
        batches = self._batches(mixture, tilts, np.arange(numbers.start, numbers.stop))
        tasks = (Task(batch, rows) for rows, batch in batches)
        record, parts = np.union1d(self.event.rounds, [self.horizon]), {}
        for task, stretch in self._dispatcher.play(tasks, record):
            if stretch.broken.any():
                raise self._failure(task, stretch, mixture, rows_of(tilts, task.place))
            if not stretch.snapshot:
                parts[task.place.start] = self._judged(task.batch, stretch, record)
        return Played(*map(np.concatenate, zip(*map(parts.get, sorted(parts)), strict=True)))

    def statistics(
        self, tilts: Tilt, numbers: np.ndarray, rounds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """G and S of some runs, which are played again. Both have the axes (round, run, ...)."""
        information = np.empty((len(rounds), len(numbers), self.dim, self.dim))
        score = np.empty(information.shape[:-1])
        layout = jax.tree.structure(self.program.code.state_shapes)
        for rows, batch in self._batches(self.proposal([]).mixture, tilts, numbers):
            runs = Runs(batch.on_host, self._options.context)
            for place, t in enumerate(rounds):
                runs.advance(int(t))
                state = jax.tree.unflatten(layout, runs.snapshot().leaves).env
                information[place, rows] = state.information.value
                score[place, rows] = state.score.value
        return information, score

    def other_luck(self) -> tuple[str, ...]:
        """What else is random in a run, and is not tilted."""
        env, policy = noise_source(self._cell.env), self._cell.policy
        is_random = {
            POLICY: _draws(self._cell.env, policy, self.horizon),
            "the instances": self._cell.family is not None,
            "the arms": isinstance(env.actions, ArmSource),
            "the delays": isinstance(env.delay, RandomDelay),
        }
        return tuple(name for name in is_random if is_random[name])

    def _batches(
        self, mixture: Mixture, tilts: Tilt, numbers: np.ndarray
    ) -> Iterator[tuple[slice, Batch]]:
        program, cell = self.program, self._cell
        most = max(_MOST_RECORDED // len(self.event.rounds), 1)
        # The same for every call, since XLA would compile each width anew.
        width = program.backend.reusable_width(
            program.footprint, min(program.backend.ideal_width(program.footprint), most), 1
        )
        for first in range(0, len(numbers), width):
            rows = slice(first, first + width)
            drawn = iter(cell.family.leaves(numbers[rows]) if cell.family else ())
            pairs = zip(cell.parameters, cell.drawn, strict=True)
            parameters = [next(drawn) if is_drawn else x for x, is_drawn in pairs]
            if not self.why_plain:
                parameters[self._split : self._split] = jax.tree.leaves(
                    (mixture, rows_of(tilts, rows))
                )
            yield rows, Batch(program, width, parameters, numbers[rows], self.seed, self.horizon)

    def _judged(self, batch: Batch, stretch: Stretch, record: np.ndarray) -> Played:
        case, cell, outputs, every = self._case, self._cell, stretch.outputs, slice(None)
        if cell.family:
            if self.program.code.is_reviewed:
                enforce_review(
                    Runs(batch.on_host, self._options.context), every, cell, self._options
                )
            constants = constants_of(stretch.constants, every, len(batch.numbers))
            case = completed(case, [constants], (), record)
        if any(probe.within for _, probe in self._options.probes):
            ranged = completed(case, [{}], self._options.probes, record)
            check_probes(ranged, record, outputs, every)
        values = outputs[self.event.variable][:, : len(self.event.rounds)]
        log_weights, log_ratios = (
            np.zeros(len(values)) if self.why_plain else outputs[name][:, -1].astype(float)
            for name in (LOG_WEIGHT, LOG_RATIO)
        )
        judged, is_cut = values, np.zeros((len(values), 1), bool)
        if _is_final(self.event, case):
            is_cut, limit = outputs["stopped"] == 0, self.event.limit_on(case)
            if self.event.side != "upper":  # the rest may yet rise
                judged = np.where(is_cut, np.maximum(values, limit), values)
            if self.event.side == "lower":
                is_cut &= values < limit
        outcome = self.event.judged(case, judged)
        is_open = is_cut[:, 0] & ~outcome[1]
        stops, last = self.program.code.stops, values[:, -1].copy()
        samples = (
            outputs["samples"][:, -1].astype(int) if stops else np.full(len(last), self.horizon)
        )
        return Played(batch.numbers, *outcome, log_weights, log_ratios, last, samples, is_open)

    def _failure(self, task: Task, stretch: Stretch, mixture: Mixture, tilts: Tilt) -> Exception:
        row, cell = int(stretch.broken.argmax()), self._cell
        if not self.why_plain:
            cell = tilted(cell, self._options, mixture, rows_of(tilts, row))[0]
        run = int(task.batch.numbers[row])
        alone = task._replace(place=[Segment(cell, range(run, run + 1))])
        error = failure_of(alone, stretch._replace(broken=np.ones(1, bool)), self._options.context)
        if not self.why_plain:
            error.add_note("That run's noise was tilted, so plain runs may seldom meet this.")
        return error


def tilted(
    cell: Cell, options: Options, mixture: Mixture, tilt: Tilt, shows_noise: bool = False
) -> tuple[Cell, Options]:
    """The cell under one tilt, and options whose probes still see the environment as it was."""
    env = Tilted(cell.env, mixture, tilt, shows_noise, isinstance(cell.policy, Identifying))
    parameters, static = partitioned(env, cell.policy)
    probes = tuple(
        (name, Probe(functools.partial(_on_untilted, x), x.keep)) for name, x in options.probes
    )
    return (
        dataclasses.replace(cell, parameters=[*map(np.asarray, parameters)], static=static),
        dataclasses.replace(options, probes=probes),
    )


def shown_tilted(cell: Cell, options: Options, tilt: Tilt) -> tuple[Cell, Options]:
    """For a replay, which shows the noise and needs no weight."""
    blank = Proposal([], len(tilt.shift), tilt.spread is None)
    return tilted(cell, options, blank.mixture, tilt, shows_noise=True)


def rows_of(tilts: Tilt, rows: int | slice | np.ndarray) -> Tilt:
    return jax.tree.map(lambda x: x[rows], tilts)


def _on_untilted(probe: Probe, step: Step) -> ArrayLike:
    assert isinstance(step.env, Tilted)
    return probe.function(step._replace(env=step.env.env, env_state=step.env_state.untilted))


def _draws(env: Environment, policy: Policy, horizon: int) -> bool:
    """Whether a policy uses random numbers, other than to break ties."""

    def reached(run: jax.Array) -> tuple:
        world, learner = on_device((env, policy))
        t, fixed, key = jnp.ones((), int), run_key(0, 0), run_key(0, run)
        problem, state = stepping.start(world, learner, t * horizon, fixed, ())
        noise = world.draw(fixed), learner.draw(problem, key)
        action, chosen = stepping.choose(world, learner, state, t, noise)
        ties = [jnp.shape(x) for x in jax.tree.leaves(problem.actions.tie(fixed))]
        first = [x for x in jax.tree.leaves(learner.init(problem, key)) if jnp.shape(x) not in ties]
        return without_keys(stepping.strongly_typed((first, action, chosen.policy)))

    return depends_on_input(reached, np.uint32(0))


def _is_final(event: Event, case: Case) -> bool:
    """Whether it is about what a run shows once it has stopped, which only the horizon sees."""
    return is_censored(case, event.variable) and event.rounds[-1] == case.horizon


def _at_fewest_rounds(event: Event, cell: Cell, case: Case, options: Options) -> Event:
    """What never falls breaks a bound that never rises by the last round, if it ever does."""
    if _is_final(event, case):
        return event._replace(
            rounds=event.rounds[-1:], limit_on=lambda x: event.limit_on(x)[:, -1:]
        )
    probe = dict(options.probes).get(event.variable)
    never_falls = probe.keep == "max" if probe else event.variable in _NEVER_FALL
    if not never_falls or event.side != "upper" or cell.family:
        return event
    limit = event.limit_on(case)
    if (limit[:, 1:] > limit[:, :-1]).any():
        return event
    return event._replace(rounds=event.rounds[-1:], limit_on=lambda _: limit[:, -1:])
