"""Users' own environments, action sets and loops."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ARMS, THETA, Always, EpsilonGreedy, alternating, small_env

import jaxbandits as jb


class RotatingArms(jb.Environment):
    """The same arms in a new order each round, which changes nothing for a sound learner."""

    arms: jax.Array
    shift: int

    def problem(self, horizon):
        return jb.Problem(jb.FiniteSet(self.arms), horizon, noise_std=1.0, theta_bound=1.0)

    def init(self, key):
        return 0

    def offer(self, state, t):
        return jb.FiniteSet(jnp.roll(self.arms, self.shift * t, axis=0))

    def step(self, state, action, t, noise):
        mean = action.vector @ jnp.array(THETA)
        return state + (self.arms @ THETA).max() - mean, jb.Feedback(
            mean + jax.random.normal(noise)
        )

    def regret(self, state):
        return state


def test_changing_arms_are_not_mistaken_for_fixed_ones():
    arms = np.random.default_rng(0).normal(size=(5, 3))
    envs = jb.grid(lambda shift: RotatingArms(arms, shift), shift=[0, 1])
    result = jb.simulate(envs, jb.LinUCB(), horizon=200, runs=3, trace=["action", "arm"])
    np.testing.assert_array_equal(*result["action"])
    assert (result["arm"][0] != result["arm"][1]).any()


class Signs(jb.ActionSet):
    dim: int = eqx.field(static=True)

    def argmax(self, direction, tie=None):
        return jb.Action(jnp.where(direction > 0, 1.0, -1.0))


def test_an_action_set_needs_only_its_oracle():
    costs = np.random.default_rng(0).normal(size=(80, 2))
    corners = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    envs = {"oracle": jb.Adversarial(Signs(2), costs), "list": jb.Adversarial(corners, costs)}
    np.testing.assert_allclose(*jb.simulate(envs, jb.FPL(), horizon=80, runs=3).regret, atol=1e-12)
    with pytest.raises(TypeError, match="optimistic"):
        jb.simulate(jb.StochasticLinear(Signs(3), THETA), jb.LinUCB(), horizon=5, runs=1)
    with pytest.raises(ValueError, match="trace names 'arm'"):
        jb.simulate(envs, jb.FPL(), horizon=5, runs=1, trace="arm")


@pytest.mark.wide
def test_rollout_inside_jit_and_vmap_with_traced_parameters():
    def final(reg, scale, key):
        env = jb.StochasticLinear(ARMS, scale * jnp.asarray(THETA))
        return jb.rollout(env, jb.LinUCB(reg), key, 50)["regret"][-1]

    regs, keys = jnp.array([0.5, 4.0]), jax.random.split(jax.random.key(1), 2)
    together = jax.jit(jax.vmap(final, (0, None, 0)))(regs, 2.0, keys)
    assert together.dtype == jnp.float32
    np.testing.assert_allclose(together, [final(0.5, 2.0, keys[0]), final(4.0, 2.0, keys[1])])


@pytest.mark.wide
def test_rollout_differentiates(x64):
    def earned(a):
        env = jb.DynamicalLinear(
            [[1.0]], A=[[a]], B=[[1]], omega=[1], theta=[0], noise_std=0, state_noise_std=0
        )
        return jb.rollout(env, jb.DynLinUCB(), jax.random.key(0), 4)["reward"].sum()

    assert jax.grad(earned)(0.5) == pytest.approx(3.0)  # the sum is 3 + 2a + a^2


@pytest.mark.parametrize(
    ("env", "policy"),
    [
        (small_env(), jb.LinUCB()),
        (alternating(), jb.FPL()),
        (jb.paper_instance("real"), jb.DynLinUCB()),
    ],
)
@pytest.mark.wide
def test_steps_work_by_hand_and_under_the_users_jit_and_vmap(env, policy):
    def play(key):
        keys = iter(jax.random.split(key, 8))
        problem = env.problem(9)
        world, belief = env.init(next(keys)), policy.init(problem, next(keys))
        for t in 1, 2, 3:
            actions = env.offer(world, t)
            action, belief = policy.select(belief, actions, t, policy.draw(problem, next(keys)))
            world, feedback = env.step(world, action, t, env.draw(next(keys)))
            belief = policy.update(belief, actions, action, feedback)
        return env.regret(world)

    keys = jax.random.split(jax.random.PRNGKey(0), 4)
    assert jax.jit(jax.vmap(play))(keys)[2] == pytest.approx(float(play(keys[2])), abs=1e-5)


class Growing(Always):
    def init(self, problem, key):
        return jnp.zeros(1)

    def update(self, state, actions, action, feedback):
        return jnp.append(state, feedback.reward)


class Forgetful(Always):
    def update(self, state, actions, action, feedback):
        return feedback.reward


class BareVector(Always):
    def select(self, state, actions, t, noise):
        return actions.arms[0], state


@pytest.mark.parametrize(
    ("policy", "cause"),
    [(Growing(), "keep its shape"), (Forgetful(), "keep its structure"), (BareVector(), "Action")],
)
def test_mistakes_in_a_policy_are_explained(policy, cause):
    with pytest.raises(TypeError, match=cause):
        jb.simulate(small_env(), policy, horizon=5, runs=2)


class QuietNaN(Growing):
    def update(self, state, actions, action, feedback):
        return state + jnp.sqrt(feedback.reward)


@pytest.mark.parametrize("policy", [QuietNaN(), Always(6), Always(-1), EpsilonGreedy(reg=0.0)])
def test_a_nan_or_an_arm_that_does_not_exist_never_passes(policy):
    with pytest.raises(FloatingPointError, match=f"{type(policy).__name__} on StochasticLinear"):
        jb.simulate(small_env(), policy, horizon=50, runs=2)
