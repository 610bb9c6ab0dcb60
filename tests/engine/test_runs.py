"""A batch under way, and what is reported of the one run in it that goes wrong."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Always, planned, small_env

import jaxbandits as jb
from jaxbandits.engine import dispatch
from jaxbandits.engine.runs import Runs


def test_runs_that_are_taken_go_on_as_they_would_have_and_leave_the_rest_alone():
    plan = planned(jb.random_instance, jb.LinTS(), runs=20)
    [group], rounds = plan.groups, [10, 40, 100]
    batch = group.batch(next(group.cut(20)), plan.seed)
    whole = Runs(batch, plan.options.context).advance(100, rounds)["regret"]
    runs = Runs(batch, plan.options.context)
    early = runs.advance(25, rounds)["regret"]
    taken = runs.take([7, 2])
    np.testing.assert_array_equal(taken.advance(100, rounds)["regret"], whole[[7, 2], 1:])
    assert (runs.done, taken.done) == (25, 100)
    np.testing.assert_array_equal(np.hstack([early, runs.advance(100, rounds)["regret"]]), whole)
    np.testing.assert_equal(*map(jax.tree.leaves, (taken.state(1), runs.state(2))))


class Overflows(jb.StochasticLinear):
    """Its regret is infinite once it has passed 10."""

    def regret(self, state):
        return jnp.where(super().regret(state) > 10, jnp.inf, super().regret(state))


def test_an_infinite_regret_is_named_with_its_own_run_and_round():
    def family(key):
        return Overflows(np.eye(2), jnp.array([jax.random.bernoulli(key, 0.1) * 1.0, 0]))

    def play(runs, horizon):
        return jb.simulate(family, Always(1), horizon=horizon, runs=runs, record=1)

    first = int(play(30, 1).regret[:, 0].argmax("run"))
    assert first > 0
    with pytest.raises(FloatingPointError, match=f"round 11 of run {first}, .*regret is infinite"):
        play(first + 1, 50)


def test_a_search_remembers_a_nan_from_an_earlier_stretch(monkeypatch):
    class Blinks(Always):
        def init(self, problem, key):
            return 0, problem.actions.max_norm

        def update(self, state, actions, action, feedback):
            return state[0] + 1, state[1]

        def metrics(self, state):
            return {"blink": jnp.where((state[0] == 1) & (state[1] > 1), jnp.nan, 0.0)}

    def family(gap):
        return jb.StochasticLinear(jnp.array([[gap, 0], [0, 1]]), [1, 0])

    monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0)
    options = {"over": {"gap": jb.Range(0, 2)}, "horizon": 100, "budget": 10**4, "max_runs": 2}
    with ThreadPoolExecutor(1) as one, pytest.warns(UserWarning, match="gave a NaN"):
        found = jb.worst_case(family, Blinks(1), bound=lambda t: t, executor=one, **options)
    assert found.parameters["gap"] <= 1


def test_one_run_in_a_later_batch_makes_a_constant_differ():
    def family(key):
        return small_env().replace(noise_std=1.0 + jax.random.bernoulli(key, 1 / 3000))

    def noise_levels(runs):
        return jb.simulate(family, Always(), horizon=1, runs=runs).cases[0].truth["noise_std"]

    levels = noise_levels(20_000)
    first = int(levels.argmax())
    assert set(levels) == {1, 2} and noise_levels(first) == 1
    assert noise_levels(first + 1).tolist() == [1] * first + [2]


def test_cells_that_draw_their_own_instances_never_share_a_batch():
    def family(gap, key):
        return jb.StochasticLinear(np.eye(2), jnp.array([gap + 0 * jax.random.normal(key), 0]))

    result = jb.simulate(jb.grid(family, gap=[1.0, 2.0]), Always(1), horizon=1, runs=2)
    assert result.regret.values.ravel().tolist() == [1, 1, 2, 2]
