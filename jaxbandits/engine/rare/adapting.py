"""Fitting components to weighted runs, which is a step of the cross-entropy method.

Nothing here can bias an estimate: a poor fit only leaves fewer effective runs.
"""

from typing import NamedTuple

import numpy as np
import scipy

from jaxbandits.engine.rare.proposal import Component, floored

_SPREADS = np.array([1.0, 3.0, 9.0, 27.0])  # of the components about 0, as multiples of G^-1
_LEAST_SPREAD = 0.15  # since weights have heavy tails where a component is too narrow
_ITERATIONS, _REFINEMENTS = 12, 4
_LEAST_CHANCE = 0.003
_BLUNT = 1e-3  # a floor that no rounding can undo
_RIDGE = 1e-3  # of the mean G, for a run that has not seen every direction


class _Shapes(NamedTuple):
    """Components whose covariance is `spread` over a run's own G, so that their ratio is cheap."""

    place: np.ndarray  # of the round at which each ends
    mean: np.ndarray
    spread: np.ndarray

    def joined(self, other: "_Shapes") -> "_Shapes":
        return _Shapes(*map(np.concatenate, zip(self, other, strict=True)))


def fitted_to(
    rounds: np.ndarray,
    information: np.ndarray,
    score: np.ndarray,
    weights: np.ndarray,
    floor: float,
    clusters: int,
    most: int,
) -> list[Component]:
    """Up to `most` components. The other arguments are those of `_Fit`."""
    try:
        components = _Fit(rounds, information, score, weights, floor).components(clusters, most)
        np.linalg.cholesky([np.linalg.inv(x.precision) for x in components])
    except np.linalg.LinAlgError:  # where the actions barely span, a blunter fit serves
        return _Fit(rounds, information, score, weights, _BLUNT).components(clusters, most)
    return components


class _Fit:
    """`information` and `score` are G and S by round and run, and the `weights` add up to 1."""

    def __init__(
        self,
        rounds: np.ndarray,
        information: np.ndarray,
        score: np.ndarray,
        weights: np.ndarray,
        floor: float,
    ) -> None:
        self._rounds, self._information, self._score = rounds, information, score
        self._weights, self._floor = weights, floor
        self._flat = information.reshape(*score.shape[:2], -1)
        typical = np.tensordot(information, weights, (1, 0))
        self._ridge = _RIDGE * floored(typical, floor)
        self._ranks = np.clip(np.linalg.matrix_rank(typical, hermitian=True), 1, rounds)
        self._shifts = _solved(information + self._ridge[:, None], score)
        self._surprise = (self._shifts * score).sum(axis=-1) / 2  # the most that any shift explains

    def components(self, clusters: int, most: int) -> list[Component]:
        """Some about 0, for an event that any direction makes, and clusters for its other ways."""
        places, spreads = np.meshgrid(np.arange(len(self._rounds)), _SPREADS)
        centred = _Shapes(places.ravel(), np.zeros((places.size, self._dim)), spreads.ravel())
        fixed = self._log_ratios(centred)
        moving = self._seeds(clusters)
        chances = np.r_[np.full(places.size, 1 / places.size), np.full(clusters, 1 / clusters)]
        for step in range(_ITERATIONS + 1):
            logs = np.vstack([fixed, self._log_ratios(moving)]) + np.log(chances + 1e-12)[:, None]
            shares = scipy.special.softmax(logs, axis=0) * self._weights
            chances = shares.sum(axis=1)
            moving = self._centres(shares[-clusters:]) if step < _ITERATIONS else moving

        # The spreads about 0 of one round become one component, whose covariance is then fitted.
        by_round = shares[:-clusters].reshape(len(_SPREADS), len(self._rounds), -1)
        mass = by_round.sum(axis=2) + 1e-300
        pooled = _Shapes(places[0], centred.mean[: len(places[0])], _SPREADS @ mass / mass.sum(0))
        shapes, shares = pooled.joined(moving), np.vstack([by_round.sum(0), shares[-clusters:]])
        chances = shares.sum(axis=1)
        kept = [k for k in np.argsort(-chances)[:most] if chances[k] >= _LEAST_CHANCE]
        return [self._refined(shares[k], *(x[k] for x in shapes)) for k in kept]

    @property
    def _dim(self) -> int:
        return self._score.shape[-1]

    def _log_ratios(self, shapes: _Shapes) -> np.ndarray:
        """By component and run."""
        place, mean, spread = shapes
        exponents = np.zeros((len(place), len(self._weights)))
        for k in np.flatnonzero(mean.any(axis=1)):
            curvature = self._flat[place[k]] @ np.outer(mean[k], mean[k]).ravel()
            exponents[k] = self._score[place[k]] @ mean[k] - curvature / 2
        explained = (spread[:, None] * self._surprise[place] + exponents) / (1 + spread[:, None])
        return explained - (self._ranks[place] * np.log1p(spread) / 2)[:, None]

    def _seeds(self, count: int) -> _Shapes:
        """Each is the run that those before it leave least explained, allowing for its weight."""
        places = (self._surprise - self._ranks[:, None] / 2).argmax(axis=0)
        runs = np.arange(len(places))
        own = _Shapes(places, self._shifts[places, runs], np.ones(len(runs)))
        explained, chosen = np.zeros(len(runs)), []
        for _ in range(count):
            lack = self._surprise[places, runs] - explained
            chosen.append((lack + np.log(self._weights)).argmax())
            seed = _Shapes(*(x[chosen[-1:]] for x in own))
            explained = np.maximum(explained, self._log_ratios(seed)[0])
            explained[chosen[-1]] = np.inf
        return _Shapes(*(x[chosen] for x in own))

    def _centres(self, shares: np.ndarray) -> _Shapes:
        """For each row of weights on the runs, the shape that explains them best."""
        shares = shares + 1e-12 * self._weights
        shares /= shares.sum(axis=1, keepdims=True)
        information = (shares @ self._flat).reshape(len(self._rounds), len(shares), self._dim, -1)
        score, surprise = shares @ self._score, self._surprise @ shares.T
        means = _solved(information + self._ridge[:, None], score)
        scatter, ranks = 2 * surprise - (means * score).sum(axis=-1), self._ranks[:, None]
        widths = np.maximum(scatter / ranks, 1 + _LEAST_SPREAD)
        places = (surprise - scatter / widths / 2 - ranks * np.log(widths) / 2).argmax(axis=0)
        best = places, np.arange(len(shares))
        return _Shapes(places, means[best], widths[best] - 1)

    def _refined(
        self, shares: np.ndarray, place: int, mean: np.ndarray, spread: float
    ) -> Component:
        """With a whole covariance, by steps of EM. Few runs leave it near where it starts."""
        chance, rows = shares.sum(), shares > 1e-2 * shares.max()
        shares = shares[rows] / shares[rows].sum()
        information, score = self._information[place, rows], self._score[place, rows]
        unit = np.linalg.inv(np.tensordot(shares, information, 1) + self._ridge[place])
        covariance = first = spread * unit
        trust = 1 / (1 + 2 * self._dim * (shares @ shares))
        for _ in range(_REFINEMENTS):
            doubts = np.linalg.inv(np.linalg.inv(covariance) + information)
            moves = (doubts @ (score - information @ mean)[..., None])[..., 0]
            fitted = np.tensordot(shares, doubts, 1) + (moves.T * shares) @ moves
            covariance = trust * fitted + (1 - trust) * first
        spread = np.trace(np.linalg.solve(unit, covariance)) / self._dim + _LEAST_SPREAD
        precision = np.linalg.inv(covariance + _LEAST_SPREAD * unit)
        precision = floored((precision + precision.T) / 2, self._floor)
        # The root keeps the lesser ways in play.
        return Component(chance**0.5, int(self._rounds[place]), mean, precision, spread)


def _solved(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]
