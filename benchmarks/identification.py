"""Runs that stop: LinGapE beside a Numba loop, and what the horizon and uneven runs cost."""

from functools import partial

import jax
import jax.numpy as jnp
import numba
import numpy as np

import jaxbandits as jb
from jaxbandits.studies.timing import engine, race, table

DELTA, RUNS, HORIZON = 0.05, 4096, 20_000  # which just suffices
ARMS = np.vstack([np.eye(5), [np.cos(0.1), np.sin(0.1), 0, 0, 0]])
THETA = 2 * np.eye(5)[0]


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def numba_lingape(arms, theta, delta, runs):
    """Every core, float64 and fast math, with unit noise and reg = 1. It gives the stopping times.

    It tracks each arm's mean and every a' V^-1 b, so that no round multiplies by a matrix.
    """
    truth, first, samples = arms @ theta, arms @ arms.T, np.zeros(runs)
    norm, confidence = np.sqrt(theta @ theta), 2 * np.log(len(arms) ** 2 / delta)
    for run in numba.prange(runs):
        samples[run] = _one_run(first, truth, norm, confidence)
    return samples


@numba.njit(fastmath=True, error_model="numpy")
def _one_run(first, truth, norm, confidence):
    count = len(truth)
    products, means, overlap = first.copy(), np.zeros(count), np.zeros(count)
    t, arm, log_det = 0, 0, 0.0
    while True:
        t += 1
        total = 1 + products[arm, arm]
        gain, log_det = 1 / total, log_det + np.log(total)
        surprise = gain * (truth[arm] + np.random.standard_normal() - means[arm])
        leader = 0
        for k in range(count):
            overlap[k] = products[arm, k]
            means[k] += surprise * overlap[k]
            leader = k if means[k] > means[leader] else leader
        for k in range(count):
            for m in range(count):
                products[k, m] -= gain * overlap[k] * overlap[m]
        if t < count:
            arm = t
            continue
        radius, rival, doubt = np.sqrt(confidence + log_det) + norm, 0, -1e300
        for k in range(count):
            if k != leader:
                variance = products[k, k] + products[leader, leader] - 2 * products[leader, k]
                bound = means[k] - means[leader] + radius * np.sqrt(variance)
                if bound > doubt:
                    rival, doubt = k, bound
        if doubt <= 0:
            break
        most = -1.0
        for k in range(count):
            narrowing = (products[leader, k] - products[rival, k]) ** 2 / (1 + products[k, k])
            if narrowing > most:
                arm, most = k, narrowing
    return t


def lingape(env, horizon=HORIZON, runs=RUNS, **options):
    """It keeps only what each run ends with, as the Numba loop does."""
    return engine(env, jb.LinGapE(DELTA), runs, horizon, "samples", **{"record": 1} | options)


def two_arms(share, key):
    """That share of the runs has a tenth of the gap, and takes over a hundred times as long."""
    gap = jnp.where(jax.random.uniform(key) < share, 0.01, 0.1)
    return jb.StochasticLinear(np.eye(2), jnp.array([gap, 0]))


def _rows(contenders, same_job):
    samples, rows = {}, []

    def play(name):
        samples[name] = contenders[name]()
        return samples[name]

    seconds, _ = race(*(partial(play, name) for name in contenders), same_job=same_job)
    for (name, x), time in zip(samples.items(), seconds, strict=True):
        cost = time * 1e9 / x.sum()
        rows.append([name, f"{x.mean():,.0f}", f"{x.max():,.0f}", f"{time:.2f}", f"{cost:.1f}"])
    return rows


def identification():
    soare = jb.StochasticLinear(ARMS, THETA)
    contenders = {
        "LinGapE on Soare's instance, dim 5": lingape(soare),
        "the same, with 100 times the horizon": lingape(soare, 100 * HORIZON),
        "the same, recording 200 rounds": lingape(soare, record=200),
        "the same, as a Numba loop": partial(numba_lingape, ARMS, THETA, DELTA, RUNS),
    }
    uneven = {
        "two arms, all runs alike": lingape(partial(two_arms, 0.0), 10**7),
        "two arms, 1% of the runs 100 times as long": lingape(partial(two_arms, 0.01), 10**7),
    }
    rows = _rows(contenders, same_job=True) + _rows(uneven, same_job=False)
    return table([f"{RUNS:,} runs", "mean samples", "most", "seconds", "ns a sample"], rows)


if __name__ == "__main__":
    print(identification())
