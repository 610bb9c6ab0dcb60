"""Timing contenders that do the same job."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxbandits.engine.simulate import simulate

Contender = Callable[[], np.ndarray]  # it plays all its runs, and gives their final regrets


def engine(
    env: Any, policy: Any, runs: int, horizon: int, variable: str = "regret", **options: Any
) -> Contender:
    def play() -> np.ndarray:
        result = simulate(env, policy, horizon=horizon, runs=runs, progress=False, **options)
        return result[variable].values[..., -1].ravel()

    return play


def timed(play: Contender) -> tuple[float, np.ndarray]:
    began = time.perf_counter()
    regrets = play()
    return time.perf_counter() - began, regrets


def race(
    *contenders: Contender, same_job: bool = True, repeats: int = 3
) -> tuple[np.ndarray, np.ndarray]:
    """The seconds of each one's best warm call, and what its first call took beyond that."""
    cold, (ours, *others) = zip(*map(timed, contenders), strict=True)
    for theirs in others if same_job else ():
        error = np.sqrt(ours.var() / len(ours) + ours.var() / len(theirs))
        if not abs(ours.mean() - theirs.mean()) <= 5 * error + 1e-3 * abs(ours.mean()):
            raise ArithmeticError(
                f"not the same job: mean regrets {ours.mean()} and {theirs.mean()}"
            )
    # In turns, so that a slow spell of the machine falls on all alike.
    warm = np.min([[timed(play)[0] for play in contenders] for _ in range(repeats)], axis=0)
    return warm, np.array(cold) - warm


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])
