"""`check` and `summary` beside the `simulate` that they judge, on sweeps of 1,000 cells."""

import functools

import numpy as np

import jaxbandits as jb
from jaxbandits.studies.timing import race, table

CELLS = 1000


def three_arms(noise_std=1.0):
    return jb.StochasticLinear([[1, 0], [0, 1], [0.6, 0.8]], [0.5, 0.4], noise_std=noise_std)


def sweeps():
    yield "LinUCB's `reg`", three_arms(), jb.grid(jb.LinUCB, reg=np.geomspace(1, 10, CELLS))
    yield "the noise", jb.grid(three_arms, noise_std=np.linspace(0.5, 2, CELLS)), jb.LinUCB()


def many_cells():
    rows = []
    for name, env, policy in sweeps():
        simulate = functools.partial(jb.simulate, env, policy, horizon=1000, runs=32)
        result = simulate()
        seconds, _ = race(simulate, result.check, result.summary, same_job=False, repeats=2)
        rows.append([name, *(f"{x:.2f}" for x in [*seconds, *seconds[1:] / seconds[0]])])
    heads = "`simulate`, s", "`check`, s", "`summary`, s", "`check`, ratio", "`summary`, ratio"
    return table([f"{CELLS:,} values of", *heads], rows)
