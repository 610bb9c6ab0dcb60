"""Sections 2 and 3 of the lecture: following the leader, and from full to bandit feedback."""

import functools
import itertools
import math
from collections.abc import Iterable

import jax
import numpy as np
import xarray as xr
from jax import Array

import jaxbandits as jb
from jaxbandits import Result, Verdict
from jaxbandits.claims.claim import (
    TABLE_ROWS,
    Evidence,
    Search,
    Trial,
    at_horizons,
    by_theorem,
    claim,
    in_order,
    search_in,
    settled,
    tested,
)
from jaxbandits.core.annotations import ArrayInput, Key
from jaxbandits.core.problem import FeedbackKind
from jaxbandits.policies.reduction import ReductionState

_T = 20_000
_RANK = 6


def _alternating(trial: Trial) -> Result:
    policies = {"FTL": jb.FTL(), "BTL": jb.BeTheLeader(), "narrow": jb.FPL(eta=10)}
    env, trace = jb.Adversarial(jb.Simplex(2), jb.Alternating()), ["action", "reward"]
    return trial.simulate(env, policies, 500, 64, record=500, trace=trace)


def _on_zigzag(trial: Trial, policy: jb.Policy, lead: int, horizon: int = _T) -> Result:
    env = jb.Adversarial(jb.Hypercube(1), jb.Zigzag(lead))
    return trial.simulate(env, policy, horizon, 512, record=50)


def over_cost_tables(
    policy: jb.Policy, feedback: FeedbackKind = "full", **options: object
) -> Search:
    def table(costs: Array) -> jb.Adversarial:
        return jb.Adversarial(jb.Hypercube(1), costs[:, None], feedback)

    words = f"every table of {TABLE_ROWS} costs in [-1, 1], on the actions -1 and +1"
    over = {"costs": jb.Range(-1, 1, (TABLE_ROWS,))}
    return search_in(words, table, policy, over=over, horizon=TABLE_ROWS, **options)


@claim("ftl-example", "Lecture, section 2.1.1")
def ftl_example(trial: Trial) -> Evidence:
    """On alternating costs FTL's regret is t/2 - 1/3 at even t and t/2 - 1/2 at odd t, and 1/3
    more if it starts on the second action."""

    def exactly(policy: str) -> Verdict:
        data = trial.shared(_alternating).sel(policy=policy).data
        t, start = data["round"].values, data["action"].values[:, :1, 1] / 3
        return tested(data.regret, t / 2 - np.where(t % 2, 1 / 2, 1 / 3) + start, "always", "equal")

    return Evidence({"FTL": exactly("FTL")}, {"Be The Leader in its place": exactly("BTL")})


@claim("theorem-1", "Lecture, Theorem 1", over_cost_tables(jb.FPL(0.25)))
def theorem_1(trial: Trial) -> Evidence:
    """With q uniform on [0, 1/eta]^d, FPL's mean regret is at most eta R s T + D / eta."""

    def with_other_noise(policy: str) -> Verdict:
        result = trial.shared(_alternating).sel(policy=policy)
        return settled(result, lambda t: 0.1 * t + 2 / 0.1, "expectation")

    return Evidence(
        {"the zigzag, at eta = 0.1": by_theorem(_on_zigzag(trial, jb.FPL(0.1), 10))},
        {
            "q = 0, on alternating costs": with_other_noise("FTL"),
            "q uniform on [0, eta]^d, on alternating costs": with_other_noise("narrow"),
        },
    )


@claim("corollary-2", "Lecture, Corollary 2", over_cost_tables(jb.FPL(), rounds=[TABLE_ROWS]))
def corollary_2(trial: Trial) -> Evidence:
    """At eta = sqrt(D / (R s T)), FPL's mean regret is at most 2 sqrt(R s D T)."""

    def on_its_zigzag(eta: float) -> Verdict:
        result = _on_zigzag(trial, jb.FPL(eta), round(1 / eta))
        return settled(result, lambda t: 2 * (2 * _T) ** 0.5, "expectation")

    tuned, large = on_its_zigzag((2 / _T) ** 0.5), on_its_zigzag(1)
    return Evidence({"the tuned eta, on its zigzag": tuned}, {"eta = 1, on its own": large})


@claim(
    "theorem-3",
    "Lecture, Theorem 3",
    search_in(
        "every table of 16 costs in [-1, 1], on three arms",
        lambda costs: jb.Adversarial(jb.Simplex(3), costs),
        jb.BeTheLeader(),
        over={"costs": jb.Range(-1, 1, (16, 3))},
        horizon=16,
    ),
)
def theorem_3(trial: Trial) -> Evidence:
    """Be The Leader pays no more than the best fixed action: sum M(C_t).c_t <= M(C_T).C_T."""

    def paid_against_best(data: xr.Dataset) -> Verdict:
        paid = -data["reward"].cumsum("round")
        return tested(paid, (paid - data.regret).values, "always")

    def on(costs: jb.UniformCosts) -> xr.Dataset:
        env = jb.Adversarial(jb.Simplex(2), costs)
        return trial.simulate(env, jb.BeTheLeader(), 200, 64, record=200, trace="reward").data

    lagging = paid_against_best(trial.shared(_alternating).sel(policy="FTL").data)
    return Evidence(
        {
            "constant costs": paid_against_best(on(jb.UniformCosts([0.3, 0.7], [0.3, 0.7]))),
            "random costs": paid_against_best(on(jb.UniformCosts([0, 0], [1, 1]))),
        },
        {"C_(t-1) in place of C_t, on alternating costs": lagging},
    )


@claim("lemma-4", "Lecture, Lemma 4")
def lemma_4(trial: Trial) -> Evidence:
    """For any q_t with q_0 = 0, playing M(C_t + q_t) has a regret of at most D times the sum of
    |q_t - q_(t-1)|, in the maximum norm."""
    rng, actions = trial.rng(), jb.Hypercube(1)
    costs, shifts = rng.uniform(-1, 1, (2, trial.runs(512), 8, 1))
    costs[:, 0] = -shifts[:, 0] * rng.uniform(0.9, 1, (len(costs), 1))  # q only just misleads
    oracle, totals = jax.vmap(jax.vmap(actions.argmin)), costs.cumsum(axis=1)
    paid = (np.asarray(oracle(totals + shifts)) * costs).sum(axis=2).cumsum(axis=1)
    regret = paid - (np.asarray(oracle(totals)) * totals).sum(axis=2)
    travel = np.abs(np.diff(shifts, axis=1, prepend=0)).max(axis=2).cumsum(axis=1)
    return Evidence(
        {"actions -1 and +1, with c_1 just short of -q_1": tested(regret, 2 * travel, "always")},
        {"D / 2 in place of D": tested(regret, travel, "always")},
    )


@claim("corollary-5", "Lecture, Corollary 5", over_cost_tables(jb.PerturbedBeTheLeader(0.25)))
def corollary_5(trial: Trial) -> Evidence:
    """Playing M(C_t + q_t) has a mean regret of at most D / eta, and with one q for all rounds so
    has every run."""
    fresh, once = (jb.PerturbedBeTheLeader(0.01, redraw) for redraw in (True, False))
    lagging = settled(_on_zigzag(trial, jb.FPL(0.01), 100), lambda t: 2 / 0.01, "expectation")
    return Evidence(
        {
            "the zigzag's first phase": by_theorem(_on_zigzag(trial, fresh, 100, 200)),
            "the same, with one q": by_theorem(_on_zigzag(trial, once, 100, 200)),
        },
        {"C_(t-1) in place of C_t, on the zigzag": lagging},
    )


_SHIFTS = np.linspace(0.05, 0.95, 19)  # eta |z|_1


def _cubes(trial: Trial) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Shifts eta z of the unit cube in four dimensions, by run and size, with the overlap."""
    rng = trial.rng()
    mixes = rng.dirichlet(np.full(4, 0.2), trial.runs(512)) * rng.choice([-1, 1], 4)
    ways = {"any": np.vstack([np.eye(4), mixes]), "diagonal": np.full((1, 4), 0.25)}
    shifts = {name: way[:, None] * _SHIFTS[:, None] for name, way in ways.items()}
    return {n: (z, (np.minimum(1, 1 + z) - np.maximum(0, z)).prod(-1)) for n, z in shifts.items()}


@claim("lemma-6", "Lecture, Lemma 6")
def lemma_6(trial: Trial) -> Evidence:
    """The cube [0, 1/eta]^d and its shift by z share at least the fraction 1 - eta |z|_1."""
    (_, overlap), (z, diagonal) = _cubes(trial).values()
    points = trial.rng().uniform(size=(trial.runs(8192), 1, 4))
    sampled = (points >= np.eye(4)[0] * _SHIFTS[:, None]).all(axis=-1).astype(float)
    at_least = functools.partial(tested, side="lower", at=_SHIFTS)
    on_average = at_least(sampled, 1 - _SHIFTS, "expectation", within=(0, 1))
    euclidean = at_least(diagonal, 1 - np.linalg.norm(z, axis=-1), "always")
    return Evidence(
        {
            "exact volumes, on the axes and off them": at_least(overlap, 1 - _SHIFTS, "always"),
            "random points, with z on an axis": on_average,
        },
        {"|z|_2 in place of |z|_1, on the diagonal": euclidean},
        "eta |z|_1",
    )


@claim("corollary-7", "Lecture, Corollary 7")
def corollary_7(trial: Trial) -> Evidence:
    """The uniform densities on those two cubes are at most 2 eta |z|_1 apart in L1."""
    distance = 2 * (1 - _cubes(trial)["any"][1])
    return Evidence(
        {"exact volumes": tested(distance, 2 * _SHIFTS, "always", at=_SHIFTS)},
        {"without the 2": tested(distance, _SHIFTS, "always", at=_SHIFTS)},
        "eta |z|_1",
    )


class _ShowsEstimate(jb.BlockReduction):
    def metrics(self, state: ReductionState) -> dict[str, jax.Array]:
        return {f"estimate {i}": -reward for i, reward in enumerate(state.estimate)}


class _FixedSlots(_ShowsEstimate):
    def draw(self, problem: jb.Problem, key: Key) -> jax.Array:
        return jax.random.key(0, impl="threefry2x32")


@claim("block-estimate", "Lecture, Algorithm 4")
def block_estimate(trial: Trial) -> Evidence:
    """With distinct and uniformly random slots, the estimate's mean is the block's average cost."""
    costs = np.linspace([0.1, 1], [1, 0.2], 6) ** 2
    policies = {"random": _ShowsEstimate(block=6), "fixed": _FixedSlots(block=6)}
    env = jb.Adversarial(jb.Hypercube(2), costs, "bandit")
    data = trial.simulate(env, policies, 6, 8192, record=1)

    def unbiased(slots: str) -> Verdict:
        estimates = np.hstack([data[f"estimate {i}"].sel(policy=slots) for i in range(2)])
        mean = costs.mean(axis=0)
        return tested(estimates, mean, "expectation", "equal", at=[1.0, 2.0], within=(0, 1))

    controls = {"fixed slots": unbiased("fixed")}
    return Evidence({"a block of 6": unbiased("random")}, controls, "coordinate")


@claim(
    "theorem-8",
    "Lecture, Theorem 8, repaired",
    over_cost_tables(jb.BlockReduction(jb.FPL(0.5), 4), "bandit"),
)
def theorem_8(trial: Trial) -> Evidence:
    """With N = T / B blocks, the reduction's mean regret is at most B (eta What s N / 2 + D / eta)
    + d N W, where W is the range of the costs and What that of the estimates. As printed, with
    sqrt(B R s D T) + d R T / B, it is false."""
    env = jb.Adversarial(jb.Hypercube(1), jb.Zigzag(10, 1000), "bandit")
    zigzag = trial.simulate(env, jb.BlockReduction(jb.FPL(0.1), 1000), 200_000, 256, record=20)
    env = jb.Adversarial(jb.Hypercube(1), jb.UniformCosts(1, 1), "bandit")
    constant = trial.simulate(env, jb.BlockReduction(block=2), 10_000, 256, record=20)

    def as_printed(result: Result, block: int) -> Verdict:
        T = result.cases[0].horizon
        return settled(result, lambda t: (2 * block * T) ** 0.5 + T / block, "expectation")

    return Evidence(
        {"the block zigzag": by_theorem(zigzag), "a constant cost, B = 2": by_theorem(constant)},
        {
            "as printed, on the block zigzag": as_printed(zigzag, 1000),
            "as printed, on a constant cost": as_printed(constant, 2),
        },
    )


@claim("block-rate", "Lecture, after Theorem 8")
def block_rate(trial: Trial) -> Evidence:
    """With B tuned to T, the mean regret is at most 3 (d W What s D / 2)^(1/3) T^(2/3)."""
    horizons = [2**11, 2**13, 2**15, 2**17]
    blocks = jb.grid(jb.BlockReduction, block={"tuned": None, "constant": 4})
    env = jb.Adversarial(jb.Hypercube(1), jb.UniformCosts(0.9, 1), "bandit")
    both = trial.simulate(env, blocks, horizons, 64, record=1)

    def verdicts(block: str, name: str) -> dict[str, Verdict]:
        result, limit = both.sel(block=block), lambda T: 3 * 4 ** (1 / 3) * T ** (2 / 3)
        return {
            f"{name}: the bound": at_horizons(result, limit),
            f"{name}: the exponent": in_order(result, limit),
        }

    return Evidence(verdicts("tuned", "costs near 1"), verdicts("constant", "B = 4"), "horizon")


def _random_sets(trial: Trial) -> np.ndarray:
    rng, count = trial.rng(), trial.runs(32)
    return rng.normal(size=(count, 40, _RANK)) * rng.lognormal(size=(count, 40, 1))


def _coefficients(sets: Iterable[ArrayInput], bases: Iterable[ArrayInput], c: float) -> Verdict:
    """Test that each action's largest coefficient in its set's basis is at most c."""
    pairs = zip(sets, bases, strict=True)
    sizes = [np.abs(np.linalg.solve(np.transpose(b), np.transpose(x))) for x, b in pairs]
    largest = np.sort(np.max(sizes, axis=1), axis=1)
    return tested(largest, c, "always", at=np.arange(1.0, largest.shape[1] + 1))


def _search(arms: np.ndarray, c: float, signs: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """Awerbuch and Kleinberg's search as they give it, and the oracle calls that it makes."""
    basis, calls = np.eye(_RANK), 0

    def best_for(row: int) -> tuple[np.ndarray, float]:
        nonlocal calls
        calls, gains = calls + len(signs), arms @ np.linalg.inv(basis)[:, row]
        arm = max((int((sign * gains).argmax()) for sign in signs), key=lambda i: abs(gains[i]))
        return arms[arm], abs(gains[arm])

    for row in range(_RANK):
        basis[row] = best_for(row)[0]
    unchanged, rows = 0, itertools.cycle(range(_RANK))
    while unchanged < _RANK:
        arm, gain = best_for(row := next(rows))
        basis[row], unchanged = (arm, 0) if gain > c else (basis[row], unchanged + 1)
    return basis, calls


@claim("lemma-10", "Lecture, Definition 9 and Lemma 10")
def lemma_10(trial: Trial) -> Evidence:
    """A basis of largest |det| writes every action with coefficients in [-1, 1]."""
    sets = _random_sets(trial)
    exact = _coefficients(sets, [jb.barycentric_spanner(jb.FiniteSet(x), c=1) for x in sets], 1)
    arms = np.array([[1, 0], [1, 0.01], [0, 1]])
    thin = _coefficients([arms], [arms[:2]], 1)
    controls = {"the basis (1, 0), (1, 0.01), where (0, 1) is an action": thin}
    return Evidence({"random sets, where no swap raises |det|": exact}, controls, "action")


@claim("spanner-search", "Lecture, after Lemma 10")
def spanner_search(trial: Trial) -> Evidence:
    """A basis with coefficients in [-C, C] is found within 2 d (2 + floor(d log d / (2 log C)))
    oracle calls. Here C = 2."""
    sets = _random_sets(trial)
    bases, calls = zip(*(_search(x, 2, (1, -1)) for x in sets), strict=True)
    most = 2 * _RANK * (2 + math.floor(_RANK / 2 * math.log2(_RANK)))
    built_in = [jb.barycentric_spanner(jb.FiniteSet(x)) for x in sets]
    one_sign = _coefficients(sets, [_search(x, 2, (1,))[0] for x in sets], 2)
    return Evidence(
        {
            "coefficients, on random sets": _coefficients(sets, bases, 2),
            "those of barycentric_spanner": _coefficients(sets, built_in, 2),
            "oracle calls": tested(np.array(calls, float)[:, None], most, "always", at=[1.0]),
        },
        {"calling the oracle with one sign only": one_sign},
        "action",
    )
