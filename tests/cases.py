"""Small simulations that between them hold every built-in, for comparing back ends."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import optax
from helpers import ARMS, THETA, EpsilonGreedy, small_env

import jaxbandits as jb

ROUTES = jb.Paths(nx.DiGraph([(0, 1), (1, 3), (0, 2), (2, 3), (1, 2)]), 0, 3)
WALKS = jb.Paths(nx.cycle_graph(5), 0, 2)
TRIANGLE = jb.Polytope([[-1, 0, 0], [0, -1, 0], [0, 0, -1], [1, 2, 1]], [0, 0, 0, 1])
DRIFT = jb.Drift([THETA, -THETA], 9)
COSTS = np.random.default_rng(0).uniform(size=(60, 3))
SYSTEM = jb.paper_instance("real")
WIGGLE = jb.CostFunction(
    lambda t, key: jnp.sin(t + jnp.arange(3.0)) * jax.random.uniform(key, (), np.float32), -1, 1
)


def stochastic(actions, **options):
    return jb.StochasticLinear(actions, THETA, **options)


def against(actions, adversary=None, feedback="full"):
    return jb.Adversarial(actions, jb.UniformCosts() if adversary is None else adversary, feedback)


# Every built-in is here at least once, and each option of `simulate` meets several of them.
CASES = {
    "LinUCB": (small_env(delay=3), jb.grid(jb.LinUCB, reg=[0.5, 2]), {"trace": ["pulls", "arm"]}),
    "OFUL": (
        stochastic(jb.Ball(3)),
        jb.OFUL(),
        {"trace": ["distance", "potential"]},
    ),
    # With unit arms the default growth is met exactly, and rounding would decide.
    "switching": (jb.random_instance, jb.RarelySwitchingOFUL(growth=0.7), {"keep": "statistics"}),
    "discounted": (jb.StochasticLinear(ARMS, DRIFT), jb.DiscountedLinUCB(), {}),
    "window": (stochastic(jb.SleepingArms(ARMS), delay=2), jb.SlidingWindowLinUCB(9), {}),
    "LinTS": (stochastic(jb.FreshArms(3, 9, 0.7), noise="student"), jb.LinTS(), {}),
    "Greedy": (jb.Classification(ARMS, [0, 1, 0, 1, 2, 2]), jb.Greedy(), {"trace": "usage"}),
    "epsilon": (stochastic(jb.Ellipsoid(ARMS.T), noise="bounded"), jb.EpsilonGreedy(), {}),
    "commit": (stochastic(TRIANGLE), jb.ExploreThenCommit(), {"trace": "action"}),
    "elimination": (small_env(noise_std=0.1), jb.PhasedElimination(), {}),
    "IDS": (small_env(noise_std=np.arange(6) / 20), jb.LinIDS(multiplier=0.3), {}),
    "Sup": (stochastic(jb.FreshArms(3, 5, 0.7)), jb.SupLinUCB(multiplier=0.1), {}),
    "PHE": (small_env(delay=jb.RandomDelay(2, 5)), jb.LinPHE(), {"trace": "reward"}),
    "ensemble": (jb.StochasticLinear(ARMS, lambda t: THETA / t), jb.EnsembleSampling(3), {}),
    "CWOFUL": (jb.Corrupted(small_env(), lambda a, r, t: r - a.vector[1], 5), jb.CWOFUL(), {}),
    "GLMUCB": (jb.Logistic(ARMS, THETA, delay=2), jb.GLMUCB(), {}),
    "ECOLog": (jb.Logistic(jb.FreshArms(3, 5, 0.7), 4 * THETA), jb.ECOLog(), {}),
    "RAGE": (stochastic(ARMS + 0.1 * COSTS[:6], noise_std=0.1), jb.RAGE(), {"horizon": 200}),
    "LinGapE": (stochastic(COSTS[:5], noise_std=0.02), jb.LinGapE(reg=0.01), {"trace": "arm"}),
    "tracking": (stochastic(COSTS[:4], noise_std=0.05), jb.TrackAndStop(), {"trace": "pulls"}),
    "AdaHedge": (against(ARMS), jb.AdaHedge(), {}),
    "mirror": (against(jb.Ball(3), feedback="bandit"), jb.BallMirrorDescent(), {}),
    "best": (
        jb.StochasticLinear(ARMS, abs(THETA), noise="bernoulli"),
        jb.BestFixed(),
        {"trace": "reward"},
    ),
    "jumps": (SYSTEM, jb.DynLinUCB(), {"trace": ["reward", "arm"]}),
    "own holds": (lambda key: jb.random_system(key, phi=3), jb.DynLinUCB(extra_hold=1), {}),
    "steps": (SYSTEM, jb.grid(jb.BatchedExp3, batch=[2, 5]), {"jump": False}),
    "FTL": (against(np.eye(2), jb.Alternating()), jb.FTL(), {"horizon": [7, 60]}),
    "FPL": (against(ROUTES, jb.Congestion(np.arange(1.0, 6))), jb.FPL(), {}),
    "lazy": (against(jb.Hypercube(3), jb.Zigzag(3)), jb.LazyLeader(), {}),
    "FPL*": (against(WALKS), jb.MultiplicativeFPL(), {}),
    "leader": (against(jb.BudgetPolytope(3, 1.5), WIGGLE), jb.BeTheLeader(), {}),
    "perturbed": (against(jb.TopM(40, 3), jb.RandomSigns()), jb.PerturbedBeTheLeader(), {}),
    "OGD": (against(jb.Simplex(3), COSTS), jb.OGD(optimizer=optax.adam), {}),
    "EG": (against(jb.Simplex(3), jb.SwitchingCosts(COSTS[:2], 9)), jb.ExponentiatedGradient(), {}),
    "Hedge": (against(ARMS, jb.Crowding()), jb.Hedge(), {}),
    "reacting": (against(jb.Simplex(3), jb.Reacting(COSTS[:6].reshape(2, 3, 3))), jb.FPL(), {}),
    "Exp3": (against(ARMS, jb.BernoulliCosts(), "bandit"), jb.Exp3(), {}),
    "Exp2": (against(ARMS, feedback="bandit"), jb.Exp2(), {}),
    "reduction": (against(ROUTES, feedback="bandit"), jb.BlockReduction(block=7), {}),
    "resampling": (against(jb.TopM(4, 2), feedback="semi"), jb.ResamplingFPL(), {}),
    "CombUCB1": (against(ROUTES, feedback="semi"), jb.CombUCB1(), {}),
    "references": (small_env(), {"a": jb.Uniform(), "b": jb.Constant([1, 0, 0])}, {}),
    "a user's": (jb.grid(small_env, noise_std=[0.1, 1]), EpsilonGreedy(), {}),
}


def play(env, policy, **options):
    return jb.simulate(env, policy, **{"horizon": 60, "runs": 37, "record": 6} | options)
