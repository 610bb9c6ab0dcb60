"""The calls that wrote `fixtures/release-*/studies`, each made with that release."""

import functools

import numpy as np

import jaxbandits as jb

ARMS = [[1, 0], [0, 1], [0.5, 0.5]]


def tilted(slope, key):
    return jb.random_instance(key, 2, 3, noise_std=slope)


def arguments(name):
    """Those of `simulate`."""
    options = {"horizon": [30, 60], "runs": 40, "seed": 2, "record": 3}
    if name == "statistics":
        policies = {"phases": jb.PhasedElimination(), "commit": jb.ExploreThenCommit(2)}
        env = jb.StochasticLinear(ARMS, [0.5, 0.25])
        return options | {"env": env, "policy": policies, "keep": "statistics"}
    if name == "family":
        return options | {"env": functools.partial(tilted, 0.5), "policy": jb.Uniform()}
    if name == "semi-bandit":
        env = jb.Adversarial(jb.TopM(3, 2), jb.UniformCosts(), "semi")
        return options | {"env": env, "policy": jb.CombUCB1()}
    probes = {"best": jb.Probe(lambda step: step.feedback.reward, "max")}
    env = jb.StochasticLinear(np.eye(2), [0.5, 0.25])
    return options | {"env": env, "policy": jb.LinUCB(), "probes": probes, "trace": "arm"}
