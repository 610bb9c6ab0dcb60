"""LinUCB as a researcher would write it in Numba.

It takes unit arms and a unit theta, and uses unit Gaussian noise, reg = 1 and delta = 0.01.
"""

import numba
import numpy as np

from jaxbandits.studies.benchmark import radii


def numba_loop(arms, theta, runs, horizon):
    """Every core, float64, fast math, and each arm's mean and width updated in O(dim)."""
    inputs = arms, np.ascontiguousarray(arms.T), arms @ theta, radii(len(theta), horizon)
    return lambda: _all_runs(*inputs, runs)


@numba.njit(parallel=True, fastmath=True)
def _all_runs(arms, by_coordinate, truth, radius, runs):
    regrets = np.empty(runs)
    for run in numba.prange(runs):
        regrets[run] = _one_run(arms, by_coordinate, truth, radius)
    return regrets


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _one_run(arms, by_coordinate, truth, radius):
    count, dim = arms.shape
    v_inverse, u = np.eye(dim), np.zeros(dim)
    mean, variance, overlap = np.zeros(count), np.ones(count), np.zeros(count)
    earned = 0.0
    for t in range(len(radius)):
        arm, highest, scale = 0, -1e300, radius[t]
        for k in range(count):
            bound = mean[k] + scale * np.sqrt(variance[k])
            if bound > highest:
                arm, highest = k, bound
        arm = arm if t else np.random.randint(count)  # all arms tie in round 1
        earned += truth[arm]

        overlap[:] = 0.0
        for i in range(dim):
            total = 0.0
            for j in range(dim):
                total += v_inverse[i, j] * arms[arm, j]
            u[i] = total
            for k in range(count):
                overlap[k] += total * by_coordinate[i, k]
        shrink = 1.0 / (1.0 + overlap[arm])
        surprise = shrink * (truth[arm] + np.random.standard_normal() - mean[arm])
        for k in range(count):
            mean[k] += surprise * overlap[k]
            variance[k] -= shrink * overlap[k] * overlap[k]
        for i in range(dim):
            for j in range(dim):
                v_inverse[i, j] -= shrink * u[i] * u[j]
    return len(radius) * truth.max() - earned
