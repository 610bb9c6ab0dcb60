"""Labels through JAX's tree operations, where they meet new arrays and families."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxbandits as jb

ARMS = pd.DataFrame(np.eye(3), columns=[*"abc"])
ENV = jb.StochasticLinear(ARMS, pd.Series([0.1, 0.2, 0.9], [*"cba"]))
BEST = jb.Constant(pd.Series([0, 0, 1.0], [*"cba"]))  # by position, it would be the worst


def regret(env, policy):
    return jb.simulate(env, policy, horizon=10, runs=1).summary()["mean"].item()


def test_a_converted_array_keeps_its_labels_and_a_new_one_does_not_inherit_them():
    assert regret(ENV, jax.tree.map(jnp.asarray, BEST)) == 0
    assert regret(ENV, eqx.tree_at(lambda x: x.action, BEST, np.array([1.0, 0, 0]))) == 0


def test_a_tree_operation_inside_a_family_keeps_them():
    def family(key):
        return eqx.tree_at(lambda x: x.noise_std, ENV, jax.random.uniform(key))

    assert regret(family, BEST) == 0
