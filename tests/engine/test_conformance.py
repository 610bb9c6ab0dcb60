import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ARMS, THETA, Always, EpsilonGreedy, small_env

import jaxbandits as jb

PUBLIC = [getattr(jb, name) for name in jb.__all__]
ABSTRACT = {jb.Policy, jb.Clairvoyant, jb.Informed, jb.Holding, jb.Identifying, jb.Environment}
COSTS = jb.Adversarial(ARMS, jb.UniformCosts(), "bandit")
SPECIAL = {
    jb.Constant: (jb.Constant([1, 0, 0]),),
    jb.BlockReduction: (jb.BlockReduction(block=5), COSTS),
    jb.BallMirrorDescent: (jb.BallMirrorDescent(), COSTS.replace(actions=jb.Ball(3))),
    jb.Exp2: (jb.Exp2(), COSTS),
    jb.Exp3: (jb.Exp3(), COSTS),
    jb.StochasticLinear: (small_env(delay=2),),
    jb.Logistic: (jb.Logistic(ARMS, THETA),),
    jb.Corrupted: (jb.Corrupted(small_env(), lambda action, reward, t: -reward, 5),),
    jb.Adversarial: (jb.Adversarial(jb.TopM(4, 2), jb.Crowding(), "semi"),),
    jb.DynamicalLinear: (jb.paper_instance("real"),),
    jb.Classification: (jb.Classification(ARMS, [0, 1, 0, 1, 2, 2]),),
}


@pytest.mark.parametrize(
    "kind",
    [
        kind
        for kind in PUBLIC
        if isinstance(kind, type)
        and issubclass(kind, jb.Policy | jb.Environment)
        and kind not in ABSTRACT
    ],
    ids=lambda kind: kind.__name__,
)
@pytest.mark.wide
def test_every_built_in_conforms(kind, unoptimised_xla):
    assert jb.check_conformance(*(SPECIAL.get(kind) or (kind(),)), horizon=20) is None


def test_a_users_policy_conforms(unoptimised_xla):
    assert jb.check_conformance(EpsilonGreedy()) is None


def choosing(arm):
    class Mine(Always):
        def select(self, state, actions, t, noise):
            return actions.action(arm(self, t)), state

    return Mine()


@pytest.mark.wide
def test_a_numpy_constant_serves_both_precisions():
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    assert jb.check_conformance(choosing(lambda _, t: jnp.sin(t * weights).argmax())) is None


def assigned(self, t):
    self.arm = 1


def written(self, t):
    jnp.zeros(2)[0] = t


COUNTER = itertools.count()
SHAPE = jax.ShapeDtypeStruct((), jnp.int32)


@pytest.mark.parametrize(
    ("arm", "cause"),
    [
        (lambda self, t: 0 if t > 3 else 1, "branches in Python"),
        (lambda self, t: np.minimum(t, 1), "uses NumPy"),
        (lambda self, t: [0, 1][t % 2], "Python integer"),
        (lambda self, t: math.sqrt(t), "Python number"),
        (lambda self, t: jnp.arange(3)[jnp.arange(3) < t].sum(), "by a mask"),
        (lambda self, t: jnp.zeros(self.arm).sum(), "static=True"),
        (assigned, "immutable"),
        (written, r"x\.at\[i\]"),
    ],
)
def test_a_mistake_is_explained_with_its_line_here_and_in_simulate(arm, cause):
    with pytest.raises(TypeError, match=rf"\(test_conformance.py, line \d+\).*{cause}"):
        jb.check_conformance(choosing(arm))
    with pytest.raises(TypeError, match=cause):
        jb.simulate(small_env(), choosing(arm), horizon=5, runs=2)


class Tally(Always):
    def init(self, problem, key):
        return {"pulls": 0}

    def update(self, state, actions, action, feedback):
        state["pulls"] += 1
        return state


class Truncating(Always):
    def init(self, problem, key):
        return 0.5

    def update(self, state, actions, action, feedback):
        return state.astype(int)


class Growing(Truncating):
    def update(self, state, actions, action, feedback):
        return jnp.append(state, feedback.reward)


class Cheat(Always):
    def select(self, state, actions, t, noise):
        return jb.Action(jnp.array([0.9, 0.9, 0.0])), state


class Counting(Always):
    def select(self, state, actions, t, noise):
        def count(_):
            return np.int32(next(COUNTER) % 7 > 3)

        return actions.action(jax.pure_callback(count, SHAPE, t)), state


class Frozen(jb.StochasticLinear):
    def draw(self, key):
        return np.random.default_rng(next(COUNTER)).normal(size=2)[0]


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        (choosing(lambda self, t: next(COUNTER) % 2), "Mine.select is not pure"),
        (Frozen(ARMS, THETA), "Frozen.draw is not pure"),
        (Tally(), "Tally.update changes what it is given"),
        (Truncating(), "keep its dtype"),
        (Growing(), "keep its shape"),
        (Cheat(), "outside the actions"),
        (Counting(), "other numbers the second time"),
        (jb.LinUCB, "parentheses"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
@pytest.mark.filterwarnings("ignore:.*lacks the operation pure_callback")
def test_a_broken_rule_is_named(subject, cause):
    with pytest.raises(TypeError, match=cause):
        jb.check_conformance(subject)
