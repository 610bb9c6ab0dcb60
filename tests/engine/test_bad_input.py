import jax
import networkx as nx
import numpy as np
import optax
import pytest
from helpers import ARMS, THETA, EpsilonGreedy, alternating, small_env

import jaxbandits as jb


def system(**changes):
    fields = {"A": np.eye(2) / 2, "B": np.ones((2, 3)), "omega": [1, 1], "theta": THETA}
    return jb.DynamicalLinear(ARMS, **fields | {"noise_std": 1, "state_noise_std": 1} | changes)


def simulate(env=None, policy=None, **changes):
    env, policy = small_env() if env is None else env, jb.LinUCB() if policy is None else policy
    return jb.simulate(env, policy, **{"horizon": 10, "runs": 2} | changes)


def versus(actions, policy, costs=None):
    return simulate(jb.Adversarial(actions, costs or jb.UniformCosts()), policy)


LINE = nx.DiGraph([(0, 1), (1, 2)])
ROTATION = [[np.cos(1), -np.sin(1)], [np.sin(1), np.cos(1)]]
MISTAKES = [
    ("arms is empty", lambda: jb.FiniteSet([])),
    ("arms is empty", lambda: jb.FiniteSet(np.zeros((0, 3)))),
    ("arms .* shape", lambda: jb.FiniteSet([1, 2])),
    ("arms .* differ in length", lambda: jb.FiniteSet([[1, 2], [3]])),
    ("arms .* real", lambda: jb.FiniteSet([["a"]])),
    ("arms .* real", lambda: jb.FiniteSet([[1j]])),
    ("arms .* missing", lambda: jb.FiniteSet([[1, None]])),
    ("actions: arms must be finite", lambda: jb.StochasticLinear([[np.inf]], [1])),
    ("theta .* shape", lambda: jb.StochasticLinear(ARMS, [1, 2])),
    ("theta must be finite", lambda: jb.StochasticLinear(ARMS, [1, 2, np.nan])),
    ("noise_std", lambda: small_env(noise_std=-1)),
    ("noise_std", lambda: small_env(noise_std=np.nan)),
    ("costs .* shape", lambda: jb.Adversarial(ARMS, np.ones((5, 2)))),
    ("costs must be finite", lambda: jb.Adversarial(ARMS, [[0, 0, np.nan]])),
    ("feedback", lambda: jb.Adversarial(ARMS, np.ones((5, 3)), "partial")),
    ("A .* spectral radius", lambda: system(A=np.eye(2))),
    ("A .* spectral radius", lambda: system(A=ROTATION)),
    ("A must be finite", lambda: system(A=[[np.nan, 0], [0, 0]])),
    ("A .* square", lambda: system(A=np.zeros((2, 3)))),
    ("B .* shape", lambda: system(B=np.ones((3, 2)))),
    ("omega .* shape", lambda: system(omega=[1])),
    ("name", lambda: jb.paper_instance("other")),
    ("reg", lambda: jb.LinUCB(reg=0)),
    ("reg", lambda: jb.LinUCB(reg=np.inf)),
    ("reg .* use grid", lambda: jb.LinUCB(reg=[1, 2])),
    ("reg", lambda: jb.grid(jb.DynLinUCB, reg=[1, -1])),
    ("delta", lambda: jb.LinUCB(delta=0)),
    ("delta", lambda: jb.DynLinUCB(delta=1)),
    ("rho", lambda: jb.DynLinUCB(rho=1)),
    ("extra_hold", lambda: jb.DynLinUCB(extra_hold=0.5)),
    ("eta", lambda: jb.FPL(eta=0)),
    ("axis 'reg' must be a list", lambda: jb.grid(jb.LinUCB, reg=1)),
    ("axis 'reg' has no values", lambda: jb.grid(jb.LinUCB, reg=[])),
    ("axis 'reg' repeats", lambda: jb.grid(jb.LinUCB, reg=[1, 1.0])),
    ("named 'run'", lambda: jb.grid(jb.LinUCB, run=[1])),
    ("limit", lambda: jb.grid(jb.LinUCB, reg=range(1, 10**12))),
    ("horizon .* costs", lambda: simulate(jb.Adversarial(ARMS, np.ones((9, 3))), jb.FTL())),
    (
        "horizon .* costs",
        lambda: jb.rollout(jb.Adversarial(ARMS, np.ones((9, 3))), jb.FTL(), None, 10),
    ),
    ("policy FTL needs full feedback", lambda: simulate(policy=jb.FTL())),
    ("policy BeTheLeader needs full", lambda: simulate(system(), jb.BeTheLeader())),
    ("only semi", lambda: simulate(jb.Adversarial(ARMS, np.ones((10, 3)), "semi"), jb.FPL())),
    ("needs theta_bound", lambda: simulate(alternating())),
    ("policy must be", lambda: simulate(policy=jb.LinUCB)),
    ("policy must be", lambda: simulate(policy=[jb.LinUCB()])),
    ("policy dict", lambda: simulate(policy={})),
    ("policy.epsilon holds a NaN", lambda: simulate(policy=EpsilonGreedy(np.nan))),
    ("env must be", lambda: simulate(env=jb.LinUCB())),
    ("must return an Environment", lambda: simulate(env=lambda key: 3)),
    ("jax.random", lambda: simulate(lambda key: small_env(noise_std=float(jax.random.bits(key))))),
    (
        "both have an axis named 'noise_std'",
        lambda: simulate(jb.grid(small_env, noise_std=[1]), jb.grid(jb.LinUCB, noise_std=[1])),
    ),
    (
        "axis 'reg' has labels of two kinds",
        lambda: simulate(
            policy={"a": jb.grid(jb.LinUCB, reg=[1]), "b": jb.grid(jb.LinUCB, reg={"low": 1})}
        ),
    ),
    ("graph must be a networkx", lambda: jb.Paths([(0, 1)], 0, 1)),
    ("source '0' is not a node", lambda: jb.Paths(LINE, "0", 2)),
    ("no route from source 2 to target 0", lambda: jb.Paths(LINE, 2, 0)),
    ("no route", lambda: jb.Paths(nx.empty_graph(2), 0, 1)),
    ("must differ", lambda: jb.Paths(LINE, 1, 1)),
    ("max_hops .* at least 2", lambda: jb.Paths(LINE, 0, 2, max_hops=1)),
    ("too large", lambda: jb.Paths(nx.cycle_graph(3), 0, 1, max_hops=10**9)),
    ("weight 'km'", lambda: jb.dag_towards(LINE, 2, "km")),
    ("m must be", lambda: jb.TopM(3, 4)),
    ("c must be", lambda: jb.barycentric_spanner(ARMS, 0.5)),
    ("costs .* shape", lambda: jb.Adversarial(ARMS, jb.Alternating())),
    ("costs .* shape", lambda: jb.Adversarial(ARMS, jb.BernoulliCosts([0.5, 0.5]))),
    ("costs must be an instance", lambda: jb.Adversarial(ARMS, jb.RandomSigns)),
    (r"must take \(t, key\)", lambda: jb.Adversarial(ARMS, lambda t: t)),
    ("low must not exceed", lambda: jb.UniformCosts(2, 1)),
    ("means", lambda: jb.BernoulliCosts([0.5, 2])),
    ("period", lambda: jb.SwitchingCosts(ARMS, 0)),
    ("learner", lambda: jb.BlockReduction(jb.BeTheLeader())),
    ("eta cannot be set", lambda: jb.OGD(0.1, optax.sgd(0.1))),
    ("needs costs", lambda: versus(ARMS, jb.FPL(), lambda t, key: 1.0)),
    ("reward_range must be set", lambda: simulate(policy=jb.Exp3())),
    ("1,048,576 vertices", lambda: versus(jb.Hypercube(20), jb.Hedge())),
    ("Ball cannot list", lambda: versus(jb.Ball(2), jb.Exp2())),
    ("not a convex set", lambda: versus(ARMS, jb.OGD())),
    ("must be a Simplex", lambda: versus(jb.Ball(2), jb.ExponentiatedGradient())),
    ("seed", lambda: simulate(seed=2**32)),
    ("seed", lambda: simulate(seed=-1)),
    ("seed", lambda: simulate(seed=1.5)),
    ("seed", lambda: jb.run_key(2**32, 0)),
    ("runs", lambda: simulate(runs=0)),
    ("runs", lambda: simulate(runs=True)),
    ("horizon", lambda: simulate(horizon=0)),
    ("horizon", lambda: simulate(horizon=10**10)),
    ("horizon", lambda: simulate(horizon=[5, 5])),
    ("record", lambda: simulate(record=0)),
    ("record", lambda: simulate(record=[0, 5])),
    ("record", lambda: simulate(record=[11])),
    ("trace", lambda: simulate(trace=["actions"])),
    ("dtype", lambda: simulate(dtype="float16")),
    ("memory.* runs or record", lambda: simulate(runs=10**13)),
    ("memory.* runs or record", lambda: simulate(horizon=10**9, record=10**9, runs=10**4)),
    ("memory", lambda: simulate(horizon=10**9, record=range(1, 10**9), runs=10**4)),
    ("memory.* dimension", lambda: simulate(jb.StochasticLinear([np.ones(10**6)], np.ones(10**6)))),
]


@pytest.mark.parametrize(("message", "mistake"), MISTAKES, ids=[message for message, _ in MISTAKES])
@pytest.mark.filterwarnings("ignore:.*lacks the operation while on an array")
def test_refused_by_name_before_the_loop_compiles(compilations, message, mistake):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
    assert not any("advance" in name or "start" in name for name in compilations)


@pytest.mark.parametrize(
    ("message", "actions", "costs"),
    [
        ("dag_towards", jb.Paths(nx.cycle_graph(4), 0, 1), jb.UniformCosts()),
        ("not be negative", [[1, 1], [0, 1]], jb.RandomSigns()),
    ],
)
def test_what_a_policy_reviews_is_refused_before_the_loop_compiles(
    compilations, message, actions, costs
):
    with pytest.raises(ValueError, match=message):
        versus(actions, jb.ResamplingFPL(), costs)
    assert not any("advance" in name for name in compilations)
