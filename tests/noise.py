"""The random numbers that `simulate` gives to its first runs, for transcriptions in NumPy.

Each function compiles one small program, and returns arrays with the runs on their first axis.
"""

import jax
import numpy as np
from compiled import reference

import jaxbandits as jb
from jaxbandits.engine.play.keys import Stream, round_key, stream_key


def _by_run(function, runs, seed, jit=reference):
    with jax.enable_x64(True):
        drawn = jit(jax.vmap(lambda run: function(jb.run_key(seed, run))))(np.arange(runs))
    return jax.tree.map(np.asarray, drawn)


def at_start(draw, runs, seed=0):
    """`draw` of the key that a policy's `init` is given."""
    return _by_run(lambda key: draw(stream_key(key, Stream.POLICY_INIT)), runs, seed)


def by_round(draw, stream, runs, horizon, seed=0, jit=reference):
    def rounds(key):
        return jax.vmap(lambda t: draw(round_key(key, stream, t)))(np.arange(1, horizon + 1))

    return _by_run(rounds, runs, seed, jit)


def env_noise(env, runs, horizon, seed=0, jit=reference):
    """Normal draws have the kernel's last bits only with `jit=jax.jit`, which fuses products."""
    return by_round(env.draw, Stream.ENV_NOISE, runs, horizon, seed, jit)


def policy_noise(policy, env, runs, horizon):
    def draw(key):
        return policy.draw(env.problem(horizon), key)

    return by_round(draw, Stream.POLICY_NOISE, runs, horizon)
