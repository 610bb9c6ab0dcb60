"""The search for a rare event: adapt the tilts in stages, estimate on new runs, and send scouts."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import scipy

from jaxbandits.engine.backends.base import Footprint
from jaxbandits.engine.rare.adapting import fitted_to
from jaxbandits.engine.rare.playing import Played, TiltedRuns, rows_of
from jaxbandits.engine.rare.proposal import Component, Proposal, floored, with_share
from jaxbandits.engine.rare.scouts import FOLLOW_UP, Bursts, Scouts
from jaxbandits.environments.tilted import PLAIN, Tilt
from jaxbandits.verdicts.rare import FEWEST_EFFECTIVE_RUNS, RareRun, RareRuns, Sums

FEWEST_RUNS = 256  # that a budget must pay for
_FEWEST_DEFAULT_RUNS, _MOST_DEFAULT_RUNS = 2**14, 2**18
_STAGE = 1 / 32  # of the runs
_BLOCK = 2**15  # the most runs that are held at once, as in a stage
_FEWEST_STAGES, _MOST_STAGES, _PATIENCE = 3, 10, 4
_ADAPTED = 0.03  # effective runs for each one played, at which adapting stops
_COMMON = 0.05  # the share of plain runs from which an event needs no tilt
_NEAREST = 0.05  # the share of runs that stand in for an event that too few have reached
_LEARNT_FROM = 100  # effective runs, to which the weights are flattened if there are fewer
# Blind components try all directions, for some numbers of rounds, by some standard errors.
_BLIND_ROUNDS, _BLIND_SCALES = 11, (2.0, 6.0)
_SHARES = {"event": 0.62, "way": 0.2, "blind": 0.18}  # of the tilted runs
_CLUSTERS = 8, 4  # for the event, and for the way to it
_COARSE_ROUNDS, _FINE_ROUNDS = 24, 20  # at which a fitted component may end
_MOST_NUMBERS = 2**23  # in the statistics of the runs to which components are fitted
_FLOORS = {"float64": 1e-9, "float32": 1e-4}  # of a precision, as a share of its diagonal
_THRESHOLDS = 48  # evenly spaced, and as many again evenly in the logarithm of their chance
_PAST_STOPPING = 4  # times the longest plain run, since a rare one may take longer to stop


def default_runs(horizon: int, footprint: Footprint, is_for_estimate: bool = True) -> int:
    """They take some seconds, and no clock is read. A lower limit alone needs fewer."""
    most = _MOST_DEFAULT_RUNS // (1 if is_for_estimate else 4)
    return min(max(footprint.affordable_rounds // horizon, _FEWEST_DEFAULT_RUNS), most)


class TiltSearch:
    """Each step plays runs that no earlier one has, from the number `first_run` on."""

    def __init__(self, runs: TiltedRuns, budget: int, first_run: int = 0) -> None:
        self._runs, self._next_run, self._end = runs, first_run, first_run + budget
        self._span = runs.horizon  # the rounds in which a tilt can act
        self._rng = np.random.default_rng([runs.seed, first_run])
        self._stage = min(int(budget * _STAGE), _BLOCK)
        self._budget, self._floor = budget, _FLOORS[runs.dtype]

    def carry_out(self, is_for_estimate: bool = True) -> RareRuns:
        """A lower limit alone needs no scouts."""
        runs, proposal = self._runs, self._runs.proposal([])
        tilts, plain = self._play(proposal, self._stage)
        last = plain
        if not runs.why_plain and plain.happens.mean() < _COMMON:
            self._span = min(_PAST_STOPPING * int(plain.samples.max()), runs.horizon)
            rounds = _geometric(self._span, _BLIND_ROUNDS)
            few = np.arange(min(self._stage, self._most_fitted(rounds) // 4))
            usual = runs.statistics(rows_of(tilts, few), plain.numbers[few], rounds)[0].mean(axis=1)
            proposal, last = self._adapted(rounds, floored(usual, self._floor))
        thresholds = _thresholds(plain, last, runs.event.target)
        if proposal.components and is_for_estimate:
            each_round = floored(usual[-1], self._floor) / plain.samples.mean()
            found = self._scouted(proposal, thresholds, last, each_round)
        else:
            found = self._estimated(proposal, thresholds, self._end - self._next_run)
        return dataclasses.replace(found, next_run=self._next_run, grain=runs.grain)

    def _scouted(
        self, proposal: Proposal, thresholds: np.ndarray, last: Played, each_round: np.ndarray
    ) -> RareRuns:
        """The sweep comes first, so that the estimate has all the runs that it does not need."""
        runs, root = self._runs, np.linalg.cholesky(np.linalg.inv(each_round))
        play = functools.partial(self._play_bursts, proposal, root)
        scouts = Scouts(play, self._span, self._budget, self._rng)
        logs = last.log_weights[last.happens] if last.happens.any() else last.log_weights.min()
        log_chance = min(scipy.special.logsumexp(logs) - np.log(self._stage), np.log(_COMMON))
        scouts.sweep(log_chance, runs.dim, runs.is_gaussian)
        count = self._end - self._next_run - int(self._budget * FOLLOW_UP)
        found = self._estimated(proposal, thresholds, count)
        if found.refusal:
            return found
        heavy = found.sem * count  # the weight of a run that would have moved the estimate
        return dataclasses.replace(
            found,
            unseen=scouts.unseen(np.log(heavy)),
            is_swept=scouts.is_complete or heavy * PLAIN >= 1,
            other_luck=runs.other_luck(),
        )

    def _play(self, proposal: Proposal, count: int) -> tuple[Tilt, Played]:
        tilts = proposal.draw(count, self._rng)
        return tilts, self._runs.play(proposal.mixture, tilts, self._numbers(count))

    def _play_bursts(self, proposal: Proposal, root: np.ndarray, bursts: Bursts) -> Played:
        start, stop, push = bursts
        tilts = proposal.windows(start, stop, push @ root.T / np.sqrt(stop - start)[:, None])
        return self._runs.play(proposal.mixture, tilts, self._numbers(len(start)))

    def _numbers(self, count: int) -> range:
        self._next_run += count
        return range(self._next_run - count, self._next_run)

    def _blocks(self, count: int) -> Iterator[int]:
        return (min(_BLOCK, count - first) for first in range(0, count, _BLOCK))

    def _most_fitted(self, rounds: np.ndarray) -> int:
        return int(np.clip(_MOST_NUMBERS // (len(rounds) * self._runs.dim**2), 64, 1024))

    def _adapted(self, rounds: np.ndarray, usual: np.ndarray) -> tuple[Proposal, Played]:
        """With the last stage's runs. `usual` is the mean G of plain runs, at those rounds."""
        blind = [
            Component(1.0, int(end), np.zeros(len(information)), information / scale**2, scale**2)
            for end, information in zip(rounds, usual, strict=True)
            for scale in _BLIND_SCALES
        ]
        room, fitted = self._runs.room, list[Component]()
        proposal, blind = self._runs.proposal(_some(blind, sum(room))), _some(blind, room.blind)
        for stage in range(1, _MOST_STAGES + 1):
            tilts, played = self._play(proposal, self._stage)
            is_near = _nearest(played)
            if not is_near.any() or (stage >= _PATIENCE and not played.happens.any()):
                break
            fitted, way = self._fitted(tilts, played, is_near, fitted)
            parts = {"event": fitted, "way": way, "blind": blind}
            components = [x for name in parts for x in with_share(parts[name], _SHARES[name])]
            proposal = self._runs.proposal(components)
            effective = _effective_runs(played.log_weights[played.happens])
            if stage >= _FEWEST_STAGES and effective >= _ADAPTED * self._stage:
                break
        return proposal, played

    def _fitted(
        self, tilts: Tilt, played: Played, is_near: np.ndarray, earlier: list[Component]
    ) -> tuple[list[Component], list[Component]]:
        """The components for the event, and for the way to it: each factor of chance alike."""
        rounds, logs = self._rounds_near(earlier), played.log_weights
        most, rarity = self._most_fitted(rounds), -_log_chances(played)
        is_on_way = ~is_near & (rarity > -np.log(_COMMON))
        power = _flattening(logs[is_near])
        # A way that has yet to be adapted to has light runs, and a flatter share keeps it in sight.
        aims = 0.85 * _shares(power * logs, is_near) + 0.15 * _shares(power / 4 * logs, is_near)
        groups = [self._resampled(aims, most)]
        if is_on_way.any():
            on_way = (logs + rarity) * _flattening((logs + rarity)[is_on_way])
            groups.append(self._resampled(_shares(on_way, is_on_way), most // 3))
        rows = np.concatenate([rows for rows, _ in groups])
        statistics = self._runs.statistics(rows_of(tilts, rows), played.numbers[rows], rounds)
        parts = (np.split(x, [len(groups[0][0])], axis=1) for x in statistics)
        limits = zip(_CLUSTERS, self._runs.room, strict=False)
        event, *way = (
            fitted_to(rounds, information, score, weights, self._floor, *sizes)
            for information, score, (_, weights), sizes in zip(*parts, groups, limits, strict=False)
        )
        return event, way[0] if way else []

    def _resampled(self, shares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to that many rows, and their weights."""
        points = (self._rng.random() + np.arange(count)) / count
        totals = shares.cumsum()
        rows, counts = np.unique(np.searchsorted(totals, points * totals[-1]), return_counts=True)
        return rows, counts / count

    def _rounds_near(self, components: list[Component]) -> np.ndarray:
        """A coarse grid, the rounds at which those components end, and some near them."""
        horizon = self._span
        rounds = _geometric(horizon, _COARSE_ROUNDS)
        if not components:
            return rounds
        ends, chances = np.array([(x.end, x.chance**2) for x in components]).T
        picked = self._rng.choice(ends, _FINE_ROUNDS, p=chances / chances.sum())
        steps = np.geomspace(0.01, 0.25, _FINE_ROUNDS) * (-1) ** np.arange(_FINE_ROUNDS)
        near = np.r_[picked * np.exp(steps), ends[np.argsort(-chances)[:4]]]
        return np.union1d(rounds, np.clip(near.round(), 1, horizon).astype(int))

    def _estimated(self, proposal: Proposal, thresholds: np.ndarray, count: int) -> RareRuns:
        runs, sums, typical, best = self._runs, list[Sums](), None, -np.inf
        for size in self._blocks(count):
            tilts, played = self._play(proposal, size)
            numbers, scores, happens, is_clear, logs, _, values, _, is_open = played
            reached = np.searchsorted(thresholds, scores)
            depths = happens.astype(int) + is_clear
            new = [Sums.of(logs, depths, 2), Sums.of(logs, reached, len(thresholds))]
            new.append(Sums.of(logs, is_open.astype(int), 1))
            sums = [*map(Sums.merged, sums, new)] or new
            # The greatest of these is a draw in proportion to the weights.
            keys = np.where(happens, logs + self._rng.gumbel(size=size), -np.inf)
            if keys[row := int(keys.argmax())] > best:
                tilt = None if runs.why_plain else rows_of(tilts, row)
                last = runs.event.variable, int(runs.event.rounds[-1]), float(values[row])
                best, typical = keys[row], RareRun(int(numbers[row]), tilt, *last)
        event, curve, cut = sums
        found = event, runs.event.target, thresholds, curve, typical, 0, runs.why_plain
        return RareRuns(*found, undecided=min(float(cut.chance[0]), 1.0))


def _geometric(horizon: int, most: int) -> np.ndarray:
    return np.unique(np.geomspace(1, horizon, most).round().astype(int))


def _some(components: list[Component], most: int) -> list[Component]:
    places = np.unique(np.linspace(len(components) - 1, 0, most).round().astype(int))
    return [components[i] for i in places]


def _nearest(played: Played) -> np.ndarray:
    """The runs in which it happens, and if those are few, the others that came nearest."""
    if played.happens.sum() >= FEWEST_EFFECTIVE_RUNS:
        return played.happens
    return played.happens | (
        played.scores > np.quantile(played.scores, 1 - _NEAREST, method="lower")
    )


def _log_chances(played: Played) -> np.ndarray:
    """For each run, the estimated chance of a score that is at least as high."""
    order = np.argsort(played.scores)
    totals = np.logaddexp.accumulate(played.log_weights[order][::-1])[::-1]
    return np.minimum(
        totals[np.searchsorted(played.scores[order], played.scores)] - np.log(len(order)), 0
    )


def _shares(log_weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return scipy.special.softmax(np.where(counts, log_weights, -np.inf))


def _effective_runs(log_weights: np.ndarray) -> float:
    return float(Sums.of(log_weights, np.ones(len(log_weights), int), 1).effective_runs[0])


def _flattening(log_weights: np.ndarray) -> float:
    """The greatest power of the weights, up to 1, that leaves enough effective runs."""
    wanted = min(_LEARNT_FROM, len(log_weights) / 4)
    powers = 0.7 ** np.arange(60)
    return next((x for x in powers if _effective_runs(x * log_weights) >= wanted), 0.0)


def _thresholds(plain: Played, last: Played, target: float) -> np.ndarray:
    """From the middle of the plain runs to a little past the event, or past all that came near."""
    is_finite = np.isfinite(last.scores)
    scores, rarity = last.scores[is_finite], -_log_chances(last)[is_finite]
    if not len(scores):
        return np.array([target])
    low = max(np.quantile(plain.scores, 0.5, method="lower"), scores.min())
    low = min(low, scores.max()) if low < target else min(scores.min(), target)
    high = min(target + (target - low) / 4, scores.max()) if low < target else scores.max()
    high = max(high, min(np.quantile(plain.scores, 1, method="lower"), scores.max()))
    order = np.argsort(scores)
    depths = np.linspace(0, rarity[scores <= high].max(), _THRESHOLDS)
    by_chance = scores[order][np.searchsorted(rarity[order], depths)]
    return np.unique(np.r_[np.linspace(low, high, _THRESHOLDS), by_chance[by_chance >= low]])
