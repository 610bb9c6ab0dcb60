"""A user's policy is not traced again, unless something that it reads may have changed."""

import dataclasses
import functools
import os
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import EpsilonGreedy, small_env

import jaxbandits as jb
from jaxbandits.engine import overflow
from jaxbandits.engine.purity import all_reached

SOURCE = """
class Mine(jb.Uniform):
    ARM: typing.ClassVar[int] = 0

    def select(self, state, actions, t, noise):
        return actions.action({}), state
"""


@dataclasses.dataclass
class Settings:
    arm: int = 0


def policy_that_plays(arm, before=""):
    """And the globals that it has."""
    space = {"jb": jb, "jax": jax, "jnp": jnp, "np": np, "os": os, "time": time, "sys": sys}
    space |= {"functools": functools, "types": types, "Settings": Settings, "__name__": "mine"}
    exec(f"import typing\n{before}\n{SOURCE.format(arm)}", space)
    return space["Mine"](), space


# What the policy plays, what comes before it, and a change.
SEEN = {
    "a global": ("ARM", "ARM = 0", "ARM = 1"),
    "its type": ("ARM", "ARM = 1", "ARM = 1.0"),
    "an array, in place": ("ARMS[1]", "ARMS = np.zeros(2, int)", "ARMS[1] = 1"),
    "a JAX array": ("ARMS[1]", "ARMS = jnp.zeros(2, int)", "ARMS = ARMS + 1"),
    "a dict in a list": ("X[0]['a']", "X = [{'a': 0}]", "X[0]['a'] = 1"),
    "a function": ("f()", "def f(): return 0", "def f(): return 1"),
    "its global": ("f()", "A = 0\ndef f(): return [A for _ in 'a'][0]", "A = 1"),
    "its default": ("f()", "def f(a=0): return a", "f.__defaults__ = (1,)"),
    "its attribute": ("f.a", "def f(): pass\nf.a = 0", "f.a = 1"),
    "a closure": ("f()", "f = (lambda a: lambda: a)(0)", "f.__closure__[0].cell_contents = 1"),
    "a partial": ("f()", "L = []\nf = functools.partial(len, L)", "L.append(0)"),
    "the class": ("self.ARM", "", "Mine.ARM = 1"),
    "a method": ("0", "", "Mine.draw = lambda self, problem, key: key"),
    "a module": ("m.arm", "m = types.ModuleType('m')\nm.arm = 0", "m.arm = 1"),
    "a setter": ("P", "A = 0\nclass P: v = property(None, lambda *_: A)", "A = 1"),
    "a field's default": (
        "P",
        "class P(typing.NamedTuple): a: int = 0",
        "P.__new__.__defaults__ = 1,",
    ),
    "a shadowed builtin": ("abs(0)", "", "abs = lambda x: 1"),
}
UNKNOWN = {
    "NumPy's generator": ("np.random.randint(2)", ""),
    "a generator": ("rng.integers(2)", "rng = np.random.default_rng()"),
    "the clock": ("int(time.time()) % 2", ""),
    "the environment": ("len(os.getenv('A', ''))", ""),
    "a file": ("len(open('a').read())", ""),
    "a table in a file": ("np.loadtxt('a')", ""),
    "one that JAX reads": ("jnp.load('a')", ""),
    "one that we read": ("jb.read_table('a')", ""),
    "any object": ("x.arm", "x = types.SimpleNamespace(arm=0)"),
    "a name in text": ("globals()['A']", "A = 0"),
    "an attribute in text": ("getattr(np, 'pi')", ""),
    "a special attribute": ("f.__globals__['A']", "A = 0\ndef f(): pass"),
    "an iterator": ("next(x)", "x = iter(range(9))"),
    "an import": ("f()", "def f():\n import random\n return random.randrange(2)"),
    "a jitted function": ("f()", "A = 0\nf = jax.jit(lambda: A)"),
    "a library's wrapper": ("f()", "A = 0\nf = jax.tree_util.Partial(lambda: A)"),
    "a module passed on": ("f(np)", "f = lambda x: x.random.randint(2)"),
    "one of two modules": ("(jnp if A else np).random.randint(2)", "A = 0"),
    "a callback": ("jax.pure_callback", ""),
    "one that logs": ("jax.debug.callback", ""),
    "a lazy module": ("m.a", "m = types.ModuleType('m')\nm.__getattr__ = len"),
    "a missing name": ("LATER", ""),
}


@pytest.mark.parametrize("name", SEEN)
def test_a_change_is_seen(name):
    arm, before, change = SEEN[name]
    policy, space = policy_that_plays(arm, before)
    first = all_reached(policy)
    assert first is not None and first == all_reached(policy)
    exec(change, space)
    assert all_reached(policy) != first


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_may_change_unseen_is_never_trusted(name):
    assert all_reached(policy_that_plays(*UNKNOWN[name])[0]) is None


@pytest.mark.parametrize(("owner", "name"), [(jb.Ridge, "observe"), (jb.LinUCB, "metrics")])
def test_nothing_is_trusted_while_a_built_in_is_patched(monkeypatch, owner, name):
    policy, _ = policy_that_plays("0")
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *given: None)
        assert all_reached(policy) is None
    assert all_reached(policy) is not None


def last_regret(policy, **options):
    env = jb.StochasticLinear(np.eye(2), [1, 0])
    return jb.simulate(env, policy, horizon=5, runs=1, **options).regret.values[0, -1]


def test_a_global_is_seen_under_equinoxs_jit_and_after_an_executor_in_this_process():
    before = "import equinox\nA = 0\nf = equinox.filter_jit(lambda t: 0 * t + A)"
    policy, space = policy_that_plays("f(t)", before)
    with ThreadPoolExecutor(1) as executor:
        assert last_regret(policy, executor=executor) == 0
        space["A"] = 1
        assert [last_regret(policy), last_regret(policy, executor=executor)] == [5, 5]


def test_a_setting_of_jax_is_seen():
    policy, _ = policy_that_plays("(jnp.zeros((1, 1)) + jnp.zeros(1))[0, 0].astype(int)")
    with jax.numpy_rank_promotion("allow"):
        assert last_regret(policy) == 0
    with pytest.raises(ValueError, match="rank_promotion"):
        last_regret(policy)


def test_a_dataclass_is_seen_to_change():
    policy, space = policy_that_plays("x.arm", "x = Settings()")
    first, space["x"].arm = all_reached(policy), 1
    assert first is None or all_reached(policy) != first


def test_a_later_call_traces_nothing_until_a_global_changes(monkeypatch):
    traces, trace = [], overflow.Guarded.__init__
    monkeypatch.setattr(overflow.Guarded, "__init__", lambda *x: traces.append(trace(*x)))
    env, (policy, space) = jb.StochasticLinear(np.eye(2), [1, 0]), policy_that_plays("A", "A = 0")

    def regret():
        return jb.simulate(env, policy, horizon=5, runs=1).regret.values[0, -1], len(traces)

    assert [regret(), regret()] == [(0, 2), (0, 2)]
    space["A"] = 1
    assert regret() == (5, 4)


def test_usual_policies_and_probes_are_understood():
    probe = jb.Probe(lambda step: jnp.abs(step.feedback.reward) > np.pi, "sum")
    assert all_reached((small_env(delay=2), EpsilonGreedy(), probe)) is not None
