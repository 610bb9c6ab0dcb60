"""Where two features meet, the answer is right or refused."""

import dataclasses
import functools
import shutil

import equinox as eqx
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from compiled import wide, wide_but
from helpers import ARMS, Always, planned

import jaxbandits as jb
from jaxbandits.actions.membership import is_playable
from jaxbandits.engine.checkpoint import Checkpoint
from jaxbandits.engine.play.jumping import can_jump

E = np.eye(2)
S = jb.StochasticLinear(E, [1, 0], 0.1)
MASKED = jb.FiniteSet(E, available=[False, True])
SYSTEM = {"A": [[0.5]], "B": [[1, 0]], "omega": [1], "theta": [0, 1]}
SYSTEM |= {"noise_std": 0, "state_noise_std": 0}


def play(env, policy, **options):
    return jb.simulate(env, policy, **{"horizon": 200, "runs": 4, "record": 2} | options)


def closing_over(noise_std):
    return lambda key: jb.random_instance(key, 4, noise_std=noise_std)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (functools.partial(jb.random_instance, dim=4), {"noise_std": 5}),
        (closing_over(1.0), closing_over(5.0)),
    ],
    ids=["a further argument", "a closure"],
)
def test_a_checkpoint_knows_what_a_family_draws(first, second, tmp_path):
    second = functools.partial(first, **second) if isinstance(second, dict) else second
    for _ in range(2):
        play(first, jb.Uniform(), checkpoint=tmp_path)
    with pytest.raises(ValueError, match=r"different study.*noise_std"):
        play(second, jb.Uniform(), checkpoint=tmp_path)


def test_a_checkpoint_that_is_removed_midway_says_so(tmp_path, monkeypatch):
    save = Checkpoint.save

    def removing(self, *arguments):
        shutil.rmtree(tmp_path / "saved", ignore_errors=True)
        return save(self, *arguments)

    monkeypatch.setattr(Checkpoint, "save", removing)
    with pytest.raises(FileNotFoundError, match="was removed"):
        play(S, Always(), checkpoint=tmp_path / "saved")


def overriding(base, *names):
    methods = {n: lambda self, *given, n=n: getattr(base, n)(self, *given) for n in names}
    return type("Sub", (base,), methods)


@pytest.mark.parametrize(
    ("of_env", "of_policy", "jumps"),
    [
        (["metrics"], ["confidence"], True),
        (["step"], [], False),
        (["draw"], [], False),
        (["step", "jump"], [], True),
        ([], ["update"], False),
        ([], ["select"], False),
        ([], ["update", "skip"], True),
    ],
)
def test_a_jump_is_inherited_only_with_what_it_stands_for(of_env, of_policy, jumps):
    env = overriding(jb.DynamicalLinear, *of_env)(E, **SYSTEM)
    assert can_jump(env, overriding(jb.DynLinUCB, *of_policy)()) == jumps


def test_an_overridden_step_sees_every_round():
    class Taxed(jb.DynamicalLinear):
        def step(self, state, action, t, noise):
            state, feedback = super().step(state, action, t, noise)
            return state._replace(regret=state.regret.plus(1000)), feedback

    assert play(Taxed(E, **SYSTEM), jb.DynLinUCB()).regret[0, -1] > 200_000


def test_other_inherited_shortcuts_do_not_bypass_a_subclass():
    class Flips(jb.StochasticLinear):
        def parameter(self, state, t):
            return jnp.where(t > 150, -self.theta, self.theta)

    class SecondOnly(jb.FiniteSet):
        def argmax(self, direction, tie=None):
            return self.action(1)

    class Louder(jb.Alternating):
        def costs(self, state, t, noise):
            return super().costs(state, t, noise) * jnp.where(t < 9, 1, 5)

    assert play(Flips(E, [1, 0]), Always(0)).regret[0, -1] == 50
    assert play(jb.StochasticLinear(SecondOnly(E), [1, 0]), Always(1)).regret[0, -1] == 0
    with pytest.raises(FloatingPointError, match=r"round 9 .*left their declared range"):
        play(jb.Adversarial(E, Louder()), jb.FPL())


LISTING = [jb.Hedge(), jb.Exp3(), jb.Exp2(), jb.PhasedElimination(), jb.BatchedExp3()]
LISTING += [jb.BlockReduction(jb.Hedge(), 4), jb.Constant([1, 0]), jb.Constant([0.5, 0.5])]
BY_ORACLE = [jb.LinUCB(), jb.ExploreThenCommit(), jb.Uniform(), jb.CombUCB1()]


def masked_for(policy):
    if isinstance(policy, jb.LinUCB | jb.PhasedElimination):
        return jb.StochasticLinear(MASKED, [1, 0])
    return jb.Adversarial(MASKED, jb.UniformCosts([0, 0.9], [0.1, 1]))


@pytest.mark.parametrize("policy", LISTING, ids=lambda x: type(x).__name__)
@pytest.mark.wide
def test_a_policy_that_could_play_a_masked_arm_refuses(policy):
    with pytest.raises(ValueError, match=r"every arm to be available|must be among the actions"):
        planned(masked_for(policy), policy)


@pytest.mark.parametrize("policy", BY_ORACLE, ids=lambda x: type(x).__name__)
@pytest.mark.wide
def test_the_others_obey_the_mask(policy):
    assert (play(masked_for(policy), policy, trace="usage")["usage"][:, -1] == [0, 200]).all()


class Strays(Always):
    """Plays arm 1, but in round `when` something else."""

    when: int = 137
    vector: tuple = eqx.field(static=True, default=(5.0, 0.0))

    def select(self, state, actions, t, noise):
        return jb.Action(jnp.where(t == self.when, jnp.array(self.vector), actions.arms[1])), state


class StraysInAHold(jb.Holding):
    def init(self, problem, key):
        return 0

    def select(self, state, actions, t, noise):
        return jb.Action(jnp.array([0.0, 1]) * jnp.where(t > 130, 5, 1)), -t % 10

    def update(self, state, actions, action, feedback):
        return state

    def held(self, state):
        return state

    def skip(self, state, rounds, total_reward):
        return state - rounds


@pytest.mark.parametrize(
    ("env", "policy", "options", "round"),
    [
        (S, Strays(), {}, 137),
        wide(S, Strays(), {"backend": "xla", "dtype": "float32", "keep": "statistics"}, 137),
        (S, jb.grid(Strays, when=[300, 200]), {}, 200),
        (S, Strays(when=3, vector=(0.2, 0.2)), {}, 3),
        (jb.StochasticLinear(MASKED, [1, 0]), Always(0), {}, 1),
        wide(jb.DynamicalLinear(E, **SYSTEM), StraysInAHold(), {}, 131),
    ],
    ids=["beyond", "xla", "the last round", "short", "masked", "jumping"],
)
def test_an_action_outside_the_set_is_named_with_its_run_and_round(env, policy, options, round):
    with pytest.raises(ValueError, match=rf"round {round} of run \d, select gave .* outside"):
        play(env, policy, **options)


@pytest.mark.wide
def test_a_mix_of_actions_and_what_lies_past_the_horizon_are_legal():
    assert play(S, Strays(vector=(0.5, 0.5))).regret[0, -1] == 199.5
    assert (
        play(jb.DynamicalLinear(E, **SYSTEM), StraysInAHold(), horizon=130).regret.notnull().all()
    )
    regret = jb.rollout(S, Strays(when=3), jb.run_key(0, 0), 4)["regret"]
    np.testing.assert_array_equal(regret, [1, 2, np.nan, np.nan])


SETS = {
    "finite": jb.FiniteSet(ARMS),
    "ball": jb.Ball(3),
    "ellipsoid": jb.Ellipsoid(np.diag([1, 2, 0.5])),
    "cube": jb.Hypercube(3),
    "top": jb.TopM(3, 2),
    "budget": jb.BudgetPolytope(3, 1.5, spend_all=True),
    "polytope": jb.Polytope([*-np.eye(3), [1, 2, 1]], [0, 0, 0, 1]),
    "routes": jb.Paths(nx.DiGraph([(0, 1), (1, 2), (0, 2)]), 0, 2),
    "walks": jb.Paths(nx.cycle_graph(3), 0, 2),
}


@pytest.mark.parametrize("name", wide_but(["finite", "budget", "routes"], SETS))
def test_mixes_are_playable_and_points_past_the_oracles_best_are_not(name):
    actions, rng = SETS[name], np.random.default_rng(0)
    directions, weights = rng.normal(size=(50, 3)), rng.dirichlet(np.full(50, 0.05), 50)

    @jax.jit
    def playable():
        best = jax.vmap(actions.argmax)(jnp.asarray(directions)).vector
        points = jnp.vstack([best, weights @ best, best + directions])
        return jax.vmap(lambda x: is_playable(actions, jb.Action(x)))(points)

    assert playable().tolist() == [True] * 100 + [False] * 50


@pytest.mark.parametrize(
    ("actions", "vector", "is_legal"),
    [
        (jb.BudgetPolytope(2, 10_000, high=[10_000, 0.5]), [9000, 1.3], False),
        (jb.FiniteSet([[1000, 0], [1000, 0.01]]), [1000, 0.1], False),
        (jb.BudgetPolytope(2, 1), [0.3 - 0.1 - 0.2, 0], True),
        (jb.paper_instance("real").actions, [0.0031, 0.4969, 1], True),
    ],
)
def test_each_coordinate_has_a_tolerance_of_its_own(actions, vector, is_legal):
    assert jax.jit(lambda x: is_playable(actions, jb.Action(x)))(np.array(vector)) == is_legal


def reporting(name, value=lambda total: total):
    class Reports(Always):
        def init(self, problem, key):
            return 0.0

        def update(self, state, actions, action, feedback):
            return state + 1

        def metrics(self, state):
            return {name: value(state)}

    return Reports()


@pytest.mark.parametrize(
    ("env", "name", "options"),
    [
        (S, "regret", {}),
        (S, "reward", {"trace": "reward"}),
        (S, "usage", {"trace": "usage"}),
        (S, "round", {}),
        (S, "regret_curves", {"keep": "statistics"}),
        (S, "horizon", {"horizon": [5, 9]}),
        (jb.grid(lambda x: S, x=[1]), "x", {}),
        (jb.DynamicalLinear(E, **SYSTEM), "steady_state_regret", {}),
    ],
)
def test_no_name_hides_another(env, name, options, compilations):
    with pytest.raises(ValueError, match=rf"'{name}'.*rename"):
        play(env, reporting(name), **options)
    assert "advance" not in compilations


def test_a_metric_may_take_the_name_of_a_trace_that_is_not_kept():
    assert play(S, reporting("usage"))["usage"][0].values.tolist() == [100, 200]


@pytest.mark.parametrize("keep", ["runs", "statistics"])
def test_infinity_is_a_legal_metric(keep, tmp_path):
    policy = reporting("wait", lambda n: jnp.where(n < 150, jnp.inf, n))
    play(S, policy, keep=keep).save(tmp_path / "r.nc")
    result = jb.load(tmp_path / "r.nc")
    assert result.summary("wait", round=100)[["mean", "q50"]].values.tolist() == [[np.inf] * 2]
    senses = "always", "expectation"
    verdicts = [jb.check_bound(result, lambda t: 500, holds=x, variable="wait") for x in senses]
    assert [x.status for x in verdicts] == ["violated", "inapplicable"]
    assert result.plot("wait").lines


class Forgets(Always):
    """Its state is NaN from round 37, and with `acts` its action follows."""

    acts: bool = False

    def init(self, problem, key):
        return {"unlearnt": jnp.nan, "left": 36.0, "root": 0.0}

    def select(self, state, actions, t, noise):
        return actions.argmax(jnp.array([1, state["root"] if self.acts else 0])), state

    def update(self, state, actions, action, feedback):
        return state | {"left": state["left"] - 1, "root": jnp.sqrt(state["left"] - 1)}


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (Forgets(), r"round 37 .* the policy's state\['root'\] is a NaN"),
        (Forgets(acts=True), r"round 37 .* the policy's state\['root'\] is a NaN"),
        (Strays(vector=(np.nan, 0.0)), "round 137 .* the policy's action is a NaN"),
        (reporting("reward", lambda n: jnp.sqrt(41 - n)), "round 42 .* metric 'reward' is a NaN"),
    ],
    ids=["hidden", "state", "action", "metric"],
)
def test_a_nan_is_traced_to_its_first_round_and_its_owner(policy, cause):
    with pytest.raises(FloatingPointError, match=cause) as caught:
        play(S, policy)
    assert "rescale" not in str(caught.value)


def test_a_metric_may_be_undefined_in_rounds_that_are_not_recorded():
    assert play(S, reporting("root", lambda n: jnp.sqrt(n - 100)))["root"][0, -1] == 10


def test_replace_serves_every_field():
    changes = {"actions": [[0, 1], [1, 1]], "theta": [0, 1], "noise_std": 0.5, "noise": "student"}
    changes |= {"dof": 4.0, "delay": 2, "theta_bound": 3.0, "noise_bound": 2.0}
    fields = {field.name: getattr(S, field.name) for field in dataclasses.fields(S)}
    assert changes.keys() == fields.keys()
    for name, value in changes.items():
        built = jb.StochasticLinear(**fields | {name: value})
        assert eqx.tree_equal(S.replace(**{name: value}), built), name
    assert eqx.tree_equal(jb.SlidingWindowLinUCB().replace(window=5), jb.SlidingWindowLinUCB(5))
    assert eqx.tree_equal(jb.FiniteSet(E).replace(available=[False, True]), MASKED)
    assert Strays().replace(vector=(1.0, 0.0)).vector == (1, 0)
    assert S.replace(theta=jb.Drift(E, 5)).theta.period == 5 and S.delay == 0
    with pytest.raises(ValueError, match="delay must be between"):
        S.replace(delay=-1)
    with pytest.raises(ValueError, match="noise must be"):
        overriding(jb.StochasticLinear, "__init__")(E, [1, 0]).replace(noise="studnet")
    with pytest.raises(ValueError, match="use TopM"):
        jb.Simplex(3).replace(m=2)
    assert Always(np.array([1, 0])).replace(arm=[0.5, 0.5]).arm.tolist() == [0.5, 0.5]
    with pytest.raises(AttributeError, match="lag"):
        S.replace(lag=1)


def test_with_a_delay_the_rounds_own_reward_can_be_traced_and_the_policy_cannot_see_it():
    class Peeks(jb.Uniform):
        def update(self, state, actions, action, feedback):
            assert feedback.earned is None

    env = jb.StochasticLinear(E, [1, 0], 0, delay=3)
    run = play(env, Peeks(), record=200, trace=["arm", "reward", "earned"]).data.isel(run=0)
    np.testing.assert_array_equal(run["earned"], 1 - run["arm"])
    np.testing.assert_array_equal(run["reward"], [0, 0, 0, *run["earned"][:-3]])


@pytest.mark.parametrize("backend", ["llvm", "xla"])
@pytest.mark.wide
def test_float32_copes_with_long_arms(backend):
    arms = np.random.default_rng(0).normal(size=(12, 4))
    arms *= 100 / np.linalg.norm(arms, axis=1, keepdims=True)
    env, how = jb.StochasticLinear(arms, arms[0] / 10**4), {"horizon": 5000, "runs": 32}
    single = play(env, jb.LinUCB(), dtype="float32", backend=backend, **how).regret[:, -1]
    double = play(env, jb.LinUCB(), **how).regret[:, -1]
    assert abs(single.mean() - double.mean()) < 4 * (single - double).std() / 32**0.5 + 1e-3
