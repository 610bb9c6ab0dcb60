"""Instances and policies that several test files share."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import plan_for
from jaxbandits.engine.play.keys import Stream, round_key, stream_key

# Floats hold these exactly, so ties on paper are ties in any arithmetic. One arm is a duplicate.
ARMS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.5, 0], [0, 0, 0], [0, 1, 0]])
THETA = np.array([0.25, 0.5, -0.125])


# For a script's own peak, in bytes. `ru_maxrss` would start at that of the process that spawned it.
PRINT_PEAK = "print(1024 * int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def small_env(**options):
    return jb.StochasticLinear(ARMS, THETA, **options)


def planned(env, policy, runs=2, **options):
    """Checked and traced, with nothing played."""
    arguments = {"horizon": 100, "runs": runs, "seed": 0, "record": 1, "trace": ()}
    return plan_for(env, policy, Options.of(**options), **arguments)


def alternating():
    return jb.Adversarial(np.eye(2), jb.Alternating())


def dyadic(seed, *shape):
    return np.random.default_rng(seed).integers(-8, 9, shape) / 8


def noise_of(draw, stream, seed, run, horizon):
    """The noise that `simulate` gives to one run, a row for each round."""
    with jax.enable_x64(True):
        key = jb.run_key(seed, run)
        rounds = jnp.arange(1, horizon + 1)
        return np.asarray(jax.vmap(lambda t: draw(round_key(key, stream, t)))(rounds))


def priorities_of(actions, seed, run):
    with jax.enable_x64(True):
        return np.asarray(actions.tie(stream_key(jb.run_key(seed, run), Stream.POLICY_INIT)))


def shared_file(name):
    """A real data file from other people. The test is skipped where there is none."""
    path = Path(__file__).parents[2] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not here")
    return path


def random_dag(seed, nodes=7, edges=16):
    """With parallel edges and dead ends, and a route from 0 to the last node but one."""
    rng = np.random.default_rng(seed)
    graph = nx.MultiDiGraph([(0, 1), (1, nodes - 2)])
    graph.add_edges_from(sorted(rng.choice(nodes, 2, replace=False).tolist()) for _ in range(edges))
    return graph, 0, nodes - 2


def routes_of(graph, source, target):
    edges = list(graph.edges)
    routes = nx.all_simple_edge_paths(graph, source, target)
    return np.array([[float(edge in route) for edge in edges] for route in routes])


def assert_among(rows, allowed):
    rows = np.unique(np.reshape(rows, (-1, allowed.shape[1])), axis=0)
    assert (rows[:, None] == allowed[None]).all(axis=2).any(axis=1).all()


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) <= 4 * standard_error(values)


def best_by_priority(scores, priorities):
    tied = np.flatnonzero(scores >= scores.max() - 1e-13 * abs(scores.max()))
    return tied[priorities[tied].argmax()]


def standard_error(values):
    return np.std(values, ddof=1) / np.sqrt(np.size(values))


class EpsilonGreedy(jb.Policy):
    """A user's policy: public names only, plain Python numbers, and the default `draw`."""

    epsilon: float = 0.1
    reg: float = 1.0

    def init(self, problem, key):
        return jb.Ridge.empty(problem.actions, self.reg), problem.actions.tie(key), 0

    def select(self, state, actions, t, noise):
        ridge, tie, _ = state
        coin_key, direction_key = jax.random.split(noise)
        explore = jax.random.uniform(coin_key) < self.epsilon
        wild = jax.random.normal(direction_key, (actions.dim,))
        return actions.argmax(jnp.where(explore, wild, ridge.estimate), tie), state

    def update(self, state, actions, action, feedback):
        ridge, tie, earned = state
        return ridge.observe(actions, action, feedback.reward), tie, earned + feedback.reward


class Always(jb.Policy):
    arm: int = 0

    def init(self, problem, key):
        return None

    def select(self, state, actions, t, noise):
        return actions.action(self.arm), state

    def update(self, state, actions, action, feedback):
        return state
