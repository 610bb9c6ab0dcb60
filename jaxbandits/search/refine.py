"""Climbing from several starts at once, by mutation and by CMA-ES.

Neither serves alone. Mutation reaches the corners where tables of costs are hardest, and CMA-ES
follows a narrow ridge and averages out noise. Every second chain looks at the last round alone,
since a bound that is nearly tight in the first rounds would hide a regret that grows too fast.
"""

import math

import numpy as np

from jaxbandits.search.moves import mutants
from jaxbandits.search.trials import Trials

_MOST_CHAINS, _SMALLEST_BROOD = 4, 8
_FULL_COVARIANCE = 100  # coordinates, past which CMA-ES learns only the diagonal
_FIRST_STEP = 0.2
_RUNS_TO_SEE_NOISE = 4


def refine(
    trials: Trials, starts: np.ndarray, candidates: int, runs: int, rng: np.random.Generator
) -> np.ndarray:
    """Try about that many candidates, on `runs` runs each, and return the points worth a race.

    All are in the unit cube, and `starts` has the best first.
    """
    space, generations = trials.space, math.isqrt(candidates)
    sampled = generations // 5 if generations >= 20 else 0
    bred = generations * 2 // 3 - sampled  # the last third pays for the duels
    parents = starts[: min(max(bred // _SMALLEST_BROOD, 1), _MOST_CHAINS)].copy()
    brood, chains = bred // len(parents), np.arange(len(parents))
    if not brood:
        return parents
    strategy, is_noisy, retired = _Strategy(starts[0], sampled, rng), True, []
    weakest, is_late = len(parents) - 1, chains % 2 == 1
    for generation in range(generations):
        children = np.stack([mutants(space, parent, brood, rng) for parent in parents])
        samples = strategy.ask()
        points = np.vstack([*children, np.clip(samples, 0, 1)])
        scores, count = (
            trials.score(space.values(points), runs if is_noisy else 1),
            brood * len(parents),
        )
        by_chain = np.where(is_late.repeat(brood), scores.at_end[:count], scores.value[:count])
        by_chain, of_samples = by_chain.reshape(len(parents), brood), scores.value[count:]
        challengers = children[chains, by_chain.argmax(axis=1)]
        if sampled:
            strategy.tell(samples, of_samples, starts[rng.integers(len(starts))])
            rivals = (scores.at_end if is_late[weakest] else scores.value)[count:]
            if rivals.max() > by_chain[weakest].max():
                challengers[weakest] = np.clip(samples[rivals.argmax()], 0, 1)

        # The best of a brood is partly the luckiest, so it meets its parent again on new runs.
        affordable = max(runs * (generations - bred - sampled) // (2 * len(parents)), 1)
        duel_runs = affordable if is_noisy else min(affordable, _RUNS_TO_SEE_NOISE)
        duel = trials.score(space.values(np.vstack([parents, challengers])), duel_runs)
        old, new = np.where(is_late, duel.at_end.reshape(2, -1), duel.value.reshape(2, -1))
        wins = (new >= old) & (new > -np.inf)  # a tie wins, so that a chain drifts over a plateau
        parents[wins], values = challengers[wins], np.choose(wins, duel.value.reshape(2, -1))
        weakest, is_noisy = int(values.argmin()), trials.has_noise or duel_runs == 1
        trials.lead("refine", space.values(parents[values.argmax()]), values.max())
        if generation >= generations // 2:
            retired.append(np.vstack([parents, *strategy.means()]))
    return np.vstack(retired[:: -max(len(retired) // 6, 1)])


class _Strategy:
    """CMA-ES on the unit cube, which starts again from elsewhere when it has converged."""

    def __init__(self, start: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self._size, self._rng, self._dim = size, rng, len(start)
        if size:
            self._restart(start)

    def ask(self) -> np.ndarray:
        samples = [self._cma.ask() for _ in range(self._size)]
        return np.reshape(samples, (self._size, self._dim))

    def tell(self, samples: np.ndarray, values: np.ndarray, elsewhere: np.ndarray) -> None:
        """Ranked by value, and then by how far outside the cube a sample was before clipping."""
        outside = np.abs(samples - np.clip(samples, 0, 1)).sum(axis=1)
        ranks = np.lexsort((outside, -values)).argsort()
        self._cma.tell([*zip(samples, ranks, strict=True)])
        if samples.std(axis=0).max() < 1e-4 or np.abs(samples).max() > 1e3:
            self._restart(elsewhere)

    def means(self) -> list[np.ndarray]:
        return [np.clip(self._cma.mean, 0, 1)] if self._size else []

    def _restart(self, start: np.ndarray) -> None:
        import cmaes

        kind = cmaes.CMA if self._dim <= _FULL_COVARIANCE else cmaes.SepCMA
        seed = int(self._rng.integers(2**31))
        self._cma = kind(start.copy(), _FIRST_STEP, seed=seed, population_size=self._size)
