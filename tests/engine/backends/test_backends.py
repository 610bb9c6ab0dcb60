"""The CPU kernel beside plain `jit(vmap(...))`, and what happens where the kernel cannot serve."""

import functools
import inspect
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import CASES, play
from compiled import wide_but
from helpers import Always, small_env

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.engine.backends import CpuKernel


def test_the_cases_hold_every_built_in():
    def kinds(value):
        cells = getattr(value, "cells", value.items() if isinstance(value, dict) else None)
        parts = [x for _, x in cells] if cells else getattr(value, "__dict__", {}).values()
        return {type(value)}.union(*map(kinds, parts))

    bases = jb.Policy, jb.Environment, jb.ActionSet, jb.Adversary
    public = [x for x in vars(jb).values() if inspect.isclass(x) and issubclass(x, bases)]
    met = set().union(*(kinds(part) for case in CASES.values() for part in case[:2]))
    assert [x.__name__ for x in public if not inspect.isabstract(x) and x not in met] == []


@pytest.mark.parametrize("name", wide_but(["LinUCB"], CASES))
def test_both_back_ends_play_the_same_runs_in_both_precisions(name, unoptimised_xla):
    env, policy, options = CASES[name]
    xla, kernel = (play(env, policy, backend=backend, **options) for backend in ("xla", "llvm"))
    single = play(env, policy, backend="llvm", dtype="float32", **options)
    assert (xla.settings["backend"], kernel.settings["backend"]) == ("xla", "llvm")
    for variable in xla.data:  # noise is drawn in float32, and may differ in its last place
        np.testing.assert_allclose(kernel[variable], xla[variable], 1e-5, 1e-5, err_msg=variable)
    if name not in ("own holds", "a user's"):  # which draw in the precision of the run
        # In float32 the same noise, but a run may part ways at a near tie.
        same = np.isclose(single.regret, xla.regret, 1e-3, 1e-3, equal_nan=True).all(axis=-1)
        assert same.mean() > 0.9


class Spectral(Always):
    def select(self, state, actions, t, noise):
        size = abs(jnp.linalg.eigvals(jax.random.normal(noise, (2, 2)))).max()
        return actions.action((size > 1).astype(int)), state


SPECTRAL_LINE = inspect.getsourcelines(Spectral.select)[1] + 1


@pytest.mark.wide
def test_a_missing_operation_falls_back_with_one_warning_that_names_it_and_its_line():
    jnp.linalg.eigvals(jnp.eye(2, dtype=np.float32))  # so that JAX has traced it elsewhere first
    cause = (
        rf"Spectral on StochasticLinear.*operation eig.* \(test_backends.py, line {SPECTRAL_LINE}\)"
    )
    policies = {"a": Spectral(), "b": jb.LinUCB(), "c": Spectral()}
    with pytest.warns(UserWarning, match=cause) as caught:
        mixed = play(small_env(), policies, horizon=[30, 60], dtype="float32")
    assert (len(caught), mixed.settings["backend"]) == (1, "llvm+xla")
    with warnings.catch_warnings(action="error"):
        alone = play(small_env(), Spectral(), backend="xla", dtype="float32")
    assert mixed.regret.sel(policy="a", horizon=60, round=60).equals(
        alone.regret.sel(round=60).assign_coords(policy="a", horizon=60)
    )
    with pytest.raises(ValueError, match=cause):
        play(small_env(), Spectral(), backend="llvm")
    with pytest.raises(ValueError, match="backend must be"):
        play(small_env(), Always(), backend="gpu")


@pytest.mark.wide
def test_a_start_on_xla_serves_a_last_batch_that_is_not_full(monkeypatch):
    class SpectralStart(Always):
        def init(self, problem, key):
            return abs(jnp.linalg.eigvals(jax.random.normal(key, (2, 2)))).max()

    monkeypatch.setattr(CpuKernel, "width_for", lambda *_: 64)
    assert (play(small_env(), SpectralStart(), runs=70).regret[:, -1] == 15).all()


def test_a_print_is_never_dropped(capsys):
    class Talks(Always):
        def select(self, state, actions, t, noise):
            jax.lax.cond(t == 2, lambda: jax.debug.print("round {}", t), lambda: None)
            return super().select(state, actions, t, noise)

    with pytest.warns(UserWarning, match="operation debug_"):
        play(small_env(), Talks(), horizon=3, runs=1)
    assert "round 2" in capsys.readouterr().out


@pytest.mark.wide
def test_a_study_file_names_its_back_end(tmp_path):
    study = 'horizon = 5\nruns = 2\nbackend = "xla"\n[policy]\ntype = "Uniform"\n'
    environment = '[environment]\ntype = "StochasticLinear"\nactions = [[1], [2]]\ntheta = [1]\n'
    (tmp_path / "study.toml").write_text(study + environment)
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    assert jb.load(tmp_path / "out" / "result.nc").settings["backend"] == "xla"


CHOICE, TABLE = 0, np.zeros(3)


class ReadsGlobals(Always):
    def select(self, state, actions, t, noise):
        return actions.action(CHOICE + jnp.asarray(TABLE)[t % 3].astype(int)), state


WAYS = {
    "llvm": lambda *pair: play(*pair, backend="llvm").regret[0, -1],
    "float32": lambda *pair: play(*pair, dtype="float32").regret[0, -1],
    "xla": lambda *pair: play(*pair, backend="xla").regret[0, -1],
    "executor": lambda *pair: play(*pair, executor=ThreadPoolExecutor(1)).regret[0, -1],
    "rollout": lambda *pair: jb.rollout(*pair, jax.random.key(0), 60)["regret"][-1],
}


@pytest.mark.parametrize("way", wide_but(["llvm"], WAYS))
def test_a_changed_global_is_seen_and_an_unchanged_one_compiles_nothing(
    way, monkeypatch, compilations
):
    def gap():
        return float(WAYS[way](small_env(), ReadsGlobals())) / 60

    monkeypatch.setitem(globals(), "TABLE", np.zeros(3))
    assert gap() == 0.25
    monkeypatch.setitem(globals(), "CHOICE", 1)
    assert gap() == 0
    TABLE[:] = 1
    assert gap() == 0.625
    compilations.clear()
    assert (gap(), compilations) == (0.625, [])


def chosen(*_):
    return jnp.asarray(CHOICE)


JITTED = jax.jit(chosen)
NESTINGS = {
    "cond": lambda t: jax.lax.cond(t > 0, chosen, chosen),
    "loop": lambda t: jax.lax.fori_loop(0, t, chosen, 0),
    "jit": lambda t: JITTED(),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_changed_global_is_seen_inside_a_function_that_jax_has_traced(nesting, monkeypatch):
    class Nests(Always):
        def select(self, state, actions, t, noise):
            return actions.action(NESTINGS[nesting](t)), state

    assert play(small_env(), Nests()).regret[0, -1] == 15
    monkeypatch.setitem(globals(), "CHOICE", 1)
    assert play(small_env(), Nests()).regret[0, -1] == 0


@pytest.mark.wide
def test_callbacks_that_print_alike_are_told_apart():
    def regret(arm):
        table = np.where(np.arange(2000) == 500, arm, 0).astype(np.int32)

        class Asks(Always):
            def select(self, state, actions, t, noise):
                lookup, like = functools.partial(np.take, table), jax.typeof(jnp.int32(0))
                row = jax.pure_callback(lookup, like, 500, vmap_method="sequential")
                return actions.action(row), state

        return play(small_env(), Asks(), backend="xla", runs=1).regret[0, -1]

    assert (regret(0), regret(1)) == (15, 0)


@pytest.mark.wide
def test_another_generator_falls_back_though_its_key_never_leaves_a_round():
    def draw():
        return jax.random.uniform(jax.random.key(0, impl="rbg"), (), np.float32)

    class Draws(Always):
        def metrics(self, state):
            return {"draw": draw()}

    with pytest.warns(UserWarning, match="a generator other than threefry"):
        assert (play(small_env(), Draws())["draw"] == float(draw())).all()


@pytest.mark.wide
def test_what_passes_through_a_mutable_array_stays_each_runs_own():
    class Adds(Always):
        def init(self, problem, key):
            return jnp.zeros(()), jnp.zeros(())

        def update(self, state, actions, action, feedback):
            total = jax.new_ref(state[0])
            total[...] += feedback.reward
            return total[...], state[1] + feedback.reward

        def metrics(self, state):
            return {"by_ref": state[0], "plain": state[1]}

    with pytest.warns(UserWarning, match="the CPU kernel lacks"):
        result = play(small_env(), Adds(), horizon=200)
    np.testing.assert_allclose(result["by_ref"], result["plain"])


def test_a_numpy_global_is_read_in_each_runs_own_precision():
    third = np.full(1, 1 / 3)

    class Third(Always):
        def metrics(self, state):
            return {"third": jnp.asarray(third)[0]}

    for dtype in np.float32, np.float64, np.float32:
        assert (play(small_env(), Third(), dtype=dtype)["third"] == dtype(1 / 3)).all()


@pytest.mark.parametrize("name", ["LinTS", "jumps", "Exp2"])
@pytest.mark.wide
def test_the_number_of_lanes_changes_no_bit(name):
    env, policy, options = CASES[name]
    many = play(env, policy, **options).data
    for runs in 1, 6:
        assert play(env, policy, **options, runs=runs).data.identical(many.isel(run=slice(runs)))
