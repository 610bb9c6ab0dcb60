import math

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from compiled import wide
from helpers import alternating, small_env

import jaxbandits as jb

ZIGZAG = jb.Adversarial(jb.Hypercube(1), jb.Zigzag(10))
SEEDS, LEVEL = range(200), 0.05
MOST_FALSE_ALARMS = scipy.stats.binom.isf(0.001, len(SEEDS), LEVEL)


def violations(verdicts):
    return sum(verdict.status == "violated" for verdict in verdicts)


@pytest.mark.slow
def test_the_test_of_a_mean_is_calibrated_and_catches_five_percent():
    def exact(t, eta):
        return eta * t + 1 / eta

    results = [
        jb.simulate(ZIGZAG, jb.FPL(0.1), horizon=1000, runs=256, seed=seed, record=10)
        for seed in SEEDS
    ]
    how = {"holds": "expectation", "level": LEVEL}
    assert violations(jb.check_bound(x, exact, **how) for x in results) <= MOST_FALSE_ALARMS
    low = [
        jb.check_bound(x, lambda t: 0.95 * exact(t, 0.1), holds="expectation", margin=0)
        for x in results
    ]
    assert violations(x.settle() for x in low) >= 0.95 * len(SEEDS)


@pytest.mark.slow
def test_the_test_of_a_probability_is_calibrated():
    # Uniform play on two arms loses a binomial number of rounds.
    env, delta = jb.StochasticLinear(np.eye(2), [1, 0]), scipy.stats.binom.sf(12, 20, 0.5)
    results = [
        jb.simulate(env, jb.Uniform(), horizon=20, runs=400, seed=seed, record=1) for seed in SEEDS
    ]
    how = {"holds": "probability", "delta": delta, "level": LEVEL}
    assert violations(jb.check_bound(x, lambda t: 12, **how) for x in results) <= MOST_FALSE_ALARMS
    assert violations(jb.check_bound(x, lambda t: 11, **how) for x in results) >= 190


def test_a_sure_bound_names_the_run_and_round_that_break_it():
    result = jb.simulate(small_env(), jb.LinUCB(), horizon=200, runs=16)
    regret = result.regret.values
    verdict = jb.check_bound(result, lambda t: 20, holds="always")
    assert verdict.status == "violated"
    assert regret[verdict.run, verdict.round - 1] > 20 >= regret[:, : verdict.round - 1].max()
    snug = jb.check_bound(result, lambda t: regret.max(), holds="always")
    assert (snug.status, snug.tightness) == ("consistent", 1)
    assert jb.check_bound(result, lambda t: 0.625 * t, holds="always").status == "vacuous"


@pytest.mark.parametrize("keep", ["runs", "statistics"])
def test_a_conjecture_reads_swept_parameters_and_is_judged_by_its_worst_cell(keep):
    result = jb.simulate(
        ZIGZAG, jb.grid(jb.FPL, eta=[0.02, 0.1]), horizon=2000, runs=256, keep=keep
    )
    verdict = jb.check_bound(result, lambda t, eta: eta * t + 30, holds="expectation").settle()
    assert (verdict.status, len(verdict.rounds)) == ("consistent", 200)
    verdict = jb.check_bound(result, lambda t: 20 + 2 * math.sqrt(t), holds="expectation").settle()
    assert [cell.status for cell in verdict.cells.settle()] == ["consistent", "violated"]
    assert (verdict.status, verdict.cell) == ("violated", "FPL, eta=0.1")
    assert result.check()[1].tightness == pytest.approx(210 / 220, abs=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"holds": "often"}, "holds must be"),
        ({"holds": "probability"}, "delta must be given"),
        ({"holds": "probability", "delta": 2}, "delta must lie"),
        ({"bound": lambda t, etta: t}, "names 'etta'"),
        ({"bound": lambda t: np.nan}, "not finite at round"),
        ({"rounds": [1000]}, "among those recorded"),
    ],
)
def test_bad_requests(options, cause):
    result = jb.simulate(small_env(), jb.LinUCB(), horizon=200, runs=16)
    with pytest.raises(ValueError, match=cause):
        jb.check_bound(result, **{"bound": np.sqrt, "holds": "always"} | options)


@pytest.mark.parametrize(
    ("env", "policy", "need"),
    [
        (small_env(theta_bound=0.1), jb.LinUCB(), "theta_bound >= |theta|"),
        (small_env(noise="student"), jb.LinUCB(), "subgaussian noise"),
        (jb.Adversarial(jb.Simplex(2), jb.Crowding()), jb.LazyLeader(), "an oblivious adversary"),
    ],
)
def test_a_broken_precondition_makes_a_theorem_inapplicable(env, policy, need):
    [verdict] = jb.simulate(env, policy, horizon=200, runs=16).check()
    assert (verdict.status, verdict.bound.unmet) == ("inapplicable", [need])
    assert need in verdict.evidence


@pytest.mark.slow
@pytest.mark.parametrize("name", ["synthetic", "real"])
def test_the_dynamical_bound_is_vacuous_and_says_from_when_it_would_not_be(name):
    def check(horizon):
        policy = jb.DynLinUCB(extra_hold=1)
        return jb.simulate(jb.paper_instance(name), policy, horizon=horizon, runs=2).check()

    verdicts = check(10**6)
    assert [verdict.status for verdict in verdicts] == ["vacuous", "vacuous"]
    if name == "synthetic":
        start = verdicts[0].useful_from
        # Two runs cannot settle a bound once it says something.
        assert [check(int(start * x)).status for x in (0.99, 1.01)] == ["vacuous", "inconclusive"]


def test_lower_bounds_are_found_for_their_families():
    policies = {"learner": jb.Greedy(), "told": jb.BestFixed()}
    learner, told = jb.simulate(jb.ball_instance, policies, horizon=300, runs=64).check().settle()
    assert (learner.status, told.status) == ("consistent", "inapplicable")
    assert learner.limit == pytest.approx([4 * 10 / 16])
    signs = jb.Adversarial(jb.Hypercube(3), jb.RandomSigns())
    [verdict] = jb.simulate(signs, jb.FTL(), horizon=30, runs=20_000).check()
    assert (verdict.status, verdict.bound.side) == ("consistent", "equal")
    assert verdict.limit[:4] == pytest.approx([3, 3, 4.5, 4.5])


class LearnsTheDraw(jb.Adversary):
    """It charges the arm that a leader would play, if the leader's perturbation never changed."""

    def init(self, dim, key):
        return jnp.zeros(()), jnp.array(jnp.inf)  # arm 0's excess cost, and the least that lost it

    def costs(self, state, t, noise):
        return jnp.where(state[0] >= state[1], jnp.array([0.0, 1]), jnp.array([1.0, 0]))

    def observe(self, state, action):
        (excess, edge), costs = state, self.costs(state, None, None)
        edge = jnp.where(action.vector[1] > 0, jnp.minimum(edge, excess), edge)
        return excess + costs[0] - costs[1], edge

    def box(self):
        return 0, 1


@pytest.mark.parametrize(
    "policy",
    [
        jb.Hedge(),
        *map(
            wide, [jb.FPL(), jb.AdaHedge(), jb.MultiplicativeFPL(), jb.PerturbedBeTheLeader(0.05)]
        ),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_policy_that_draws_afresh_keeps_its_theorem_against_an_adaptive_adversary(policy):
    env = jb.Adversarial(jb.Simplex(2), LearnsTheDraw())
    [verdict] = jb.simulate(env, policy, horizon=2000, runs=16, record=4).check().settle()
    assert (verdict.status, verdict.holds) == ("consistent", "expectation")


@pytest.mark.parametrize(
    ("policy", "adversary"),
    [wide(jb.LazyLeader(), jb.Crowding(memory=0.9)), wide(jb.FPL(redraw=False), LearnsTheDraw())],
)
def test_a_policy_that_keeps_its_draw_loses_that_theorem(policy, adversary):
    env = jb.Adversarial(jb.Simplex(2), adversary)
    result = jb.simulate(env, policy, horizon=20_000, runs=16, record=4)
    assert result.check().status == "inapplicable"
    assert result.check(preconditions=False).settle().status == "violated"


def test_exponents():
    leaders = {"FTL": jb.FTL(), "FPL": jb.FPL()}
    result = jb.simulate(alternating(), leaders, horizon=[500, 2000, 8000], runs=256, record=1)
    assert jb.fit_exponent(result)["exponent"]["FTL"] == pytest.approx(1, abs=1e-3)
    cells = jb.check_order(result, np.sqrt).cells.settle()
    assert [cell.status for cell in cells] == ["violated", "consistent"]
    with pytest.raises(ValueError, match="list of horizons"):
        jb.fit_exponent(result, "round")
