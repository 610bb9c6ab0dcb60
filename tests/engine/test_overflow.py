"""An integer that wraps in a user's code is an error that names the line. Nothing else is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import wide
from helpers import Always, small_env
from jax import lax

import jaxbandits as jb
from jaxbandits.engine.overflow import Guarded


def names_line(function, below=0):
    line = function.__code__.co_firstlineno + below
    return pytest.raises(OverflowError, match=rf"\(test_overflow.py, line {line}\).* too large")


def simulate(env=None, policy=None, horizon=100_000, dtype="float32", **options):
    pair = env or small_env(), policy or Always()
    return jb.simulate(*pair, horizon=horizon, runs=3, record=1, dtype=dtype, **options)


class Squares(Always):
    def select(self, state, actions, t, noise):
        return actions.action(jnp.where(t**2 % 3 == 1, 1, 0)), state


@pytest.mark.parametrize("backend", ["llvm", wide("xla")])
def test_a_policys_square_is_right_until_it_wraps_and_is_then_refused(backend):
    last = 46_340  # the greatest whose square fits
    regret = simulate(policy=Squares(), horizon=last, backend=backend).regret
    np.testing.assert_array_equal(regret, last // 3 * 0.25)
    with names_line(Squares.select, 1):
        simulate(policy=Squares(), horizon=last + 1, backend=backend)


def test_a_fourth_power_wraps_in_float64_too():
    probe = jb.Probe(lambda step: jnp.log(step.t**4))
    fitting = simulate(horizon=50_000, dtype="float64", probes={"x": probe})
    np.testing.assert_allclose(fitting["x"], 4 * np.log(50_000))
    with names_line(probe.function):
        simulate(dtype="float64", probes={"x": probe})


@pytest.mark.parametrize("backend", [wide("llvm"), pytest.param("xla", marks=pytest.mark.slow)])
def test_the_horizon_a_count_in_the_state_an_environment_and_theta(backend):
    class Tuned(Always):
        def init(self, problem, key):
            return 1 / (problem.horizon * problem.horizon)

    class Counts(Always):
        def init(self, problem, key):
            return 0

        def update(self, state, actions, action, feedback):
            return state + 50_000

    class Late(jb.StochasticLinear):
        def step(self, state, action, t, noise):
            return super().step(state, action, t, noise / (t * (t + 1)))

    def theta(t):
        return jnp.array([1.0, 1 / t**3])

    for options, function in [
        ({"policy": Tuned()}, Tuned.init),
        ({"policy": Counts()}, Counts.update),
        ({"env": Late(np.eye(2), [1, 0]), "trace": "reward"}, Late.step),
        ({"env": jb.StochasticLinear(np.eye(2), theta)}, theta),
    ]:
        with names_line(function, 1):
            simulate(**options, backend=backend)


@pytest.mark.wide
def test_rollout_raises_or_under_jit_gives_nan():
    def regret(key, horizon=50_000):
        return jb.rollout(small_env(), Squares(), key, horizon)["regret"]

    with names_line(Squares.select, 1):
        regret(jb.run_key(0, 0))
    assert np.isnan(jax.jit(regret)(jb.run_key(0, 0))).all()
    assert jax.jit(regret, static_argnums=1)(jb.run_key(0, 0), 30)[-1] == 2.5


def test_a_field_that_does_not_fit_in_32_bits_is_refused():
    with pytest.raises(OverflowError, match="4,294,967,297, which is too large for int32"):
        simulate(policy=Always(2**32 + 1))


@pytest.mark.wide
def test_a_checkpoint_does_not_depend_on_the_lines_that_are_guarded(tmp_path):
    for gap in "", "\n":
        probe = jb.Probe(eval(f"lambda step: (3 * step.t,{gap} 5 * step.t)[1]"))
        probe.function.__code__ = probe.function.__code__.replace(co_filename=__file__)
        simulate(horizon=5, probes={"x": probe}, checkpoint=tmp_path)


def doubled_until(t):
    return lax.while_loop(lambda x: (x > 0) & (x / 40_000 < t), lambda x: 2 * x, 1)


# Each is right at t = 9, and wraps at t = 100,000.
WRAPPING = {
    "power": lambda t: 2 ** (t // 3000),
    "shift": lambda t: 1 << (t // 3000),
    "square": jnp.square,
    "difference": lambda t: -20_000 * t - 20_000 * t,
    "narrowed": lambda t: t.astype(jnp.int16),
    "sum": lambda t: jnp.full(30_000, t).sum(),
    "cumsum": lambda t: jnp.full(30_000, t).cumsum()[-1],
    "dot": lambda t: jnp.full(2, t) @ jnp.full(2, t),
    "scatter": lambda t: jnp.full(2, 20_000 * t).at[1].add(20_000 * t)[1],
    "cond": lambda t: lax.cond(t > 10, lambda: t * t, lambda: t),
    "scan": lambda t: lax.scan(lambda x, _: (x * t, x), 1, length=3)[1][-1],
    "while": doubled_until,
    "vmap of while": lambda t: jax.vmap(doubled_until)(jnp.stack([t, 1]))[0],
    "jit": jax.jit(lambda t: t * t),
    "checkpoint": jax.checkpoint(lambda t: t * t),
}
NOT_WRAPPING = {
    "a dropped branch": lambda t: jnp.where(t < 10, 1 / t**9, 0),
    "dropped elements": lambda t: jnp.where(jnp.arange(3) < 2, t ** jnp.arange(3), 0).sum(),
    "a branch not taken": lambda t: lax.cond(t < 10, lambda: t * t, lambda: t),
    "a power that fits": lambda t: 2 ** (t // 3333),
    "the greatest integer": lambda t: (2**31 - 1 - 100_000) + t,
    "unsigned": lambda t: t.astype(jnp.uint32) * jnp.uint32(2654435761),
    "random": lambda t: jax.random.randint(jax.random.key(t), (), -(2**31), 2**31 - 1) + 0 * t,
}


@pytest.mark.parametrize("name", [*map(wide, WRAPPING), *NOT_WRAPPING])
def test_an_operation_keeps_its_value_and_is_flagged_only_where_it_wraps(name):
    function = (WRAPPING | NOT_WRAPPING)[name]
    guarded = Guarded(lambda t: (function(t),), jax.ShapeDtypeStruct((), np.int32))
    for t in jnp.int32(9), jnp.int32(100_000):
        value, flags = guarded(t)
        wraps = name in WRAPPING and t > 9
        assert sum(map(bool, flags.values())) == wraps
        assert wraps or value == jax.jit(function)(t)
