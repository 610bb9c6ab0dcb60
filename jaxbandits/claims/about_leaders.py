"""Section 2 of the lecture: following the leader, with full information."""

import functools

import jax
import numpy as np
import xarray as xr

from jaxbandits.actions.polytopes import Hypercube, Simplex
from jaxbandits.claims.claim import Evidence, Trial, by_theorem, claim, regret_span, tested
from jaxbandits.core import Policy
from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.environments.adversaries import Alternating, UniformCosts, Zigzag
from jaxbandits.policies.leaders import FPL, FTL, BeTheLeader, PerturbedBeTheLeader
from jaxbandits.results.result import Result
from jaxbandits.verdicts.verdict import Verdict

_T = 20_000


def _alternating(trial: Trial) -> xr.Dataset:
    policies = {"FTL": FTL(), "BTL": BeTheLeader(), "narrow": FPL(eta=10)}
    env, trace = Adversarial(Simplex(2), Alternating()), ["action", "reward"]
    return trial.simulate(env, policies, 500, 64, record=500, trace=trace).data


def _on_zigzag(trial: Trial, policy: Policy, lead: int, horizon: int = _T) -> Result:
    return trial.simulate(Adversarial(Hypercube(1), Zigzag(lead)), policy, horizon, 512, record=50)


@claim("ftl-example", "Lecture, section 2.1.1")
def ftl_example(trial: Trial) -> Evidence:
    """On alternating costs FTL's regret is t/2 - 1/3 at even t and t/2 - 1/2 at odd t, and 1/3
    more if it starts on the second action."""

    def exactly(policy: str) -> Verdict:
        data = trial.shared(_alternating).sel(policy=policy)
        t, start = data["round"].values, data["action"].values[:, :1, 1] / 3
        return tested(data.regret, t / 2 - np.where(t % 2, 1 / 2, 1 / 3) + start, "always", "equal")

    return Evidence({"FTL": exactly("FTL")}, {"Be The Leader in its place": exactly("BTL")})


@claim("theorem-1", "Lecture, Theorem 1")
def theorem_1(trial: Trial) -> Evidence:
    """With q uniform on [0, 1/eta]^d, FPL's mean regret is at most eta R s T + D / eta."""

    def with_other_noise(policy: str) -> Verdict:
        regret = trial.shared(_alternating).regret.sel(policy=policy)
        return tested(
            regret, lambda t: 0.1 * t + 2 / 0.1, "expectation", within=regret_span(regret, 1)
        )

    return Evidence(
        {"the zigzag, at eta = 0.1": by_theorem(_on_zigzag(trial, FPL(0.1), 10))},
        {
            "q = 0, on alternating costs": with_other_noise("FTL"),
            "q uniform on [0, eta]^d, on alternating costs": with_other_noise("narrow"),
        },
    )


@claim("corollary-2", "Lecture, Corollary 2")
def corollary_2(trial: Trial) -> Evidence:
    """At eta = sqrt(D / (R s T)), FPL's mean regret is at most 2 sqrt(R s D T)."""

    def on_its_zigzag(eta: float) -> Verdict:
        regret = _on_zigzag(trial, FPL(eta), round(1 / eta)).regret
        return tested(regret, 2 * (2 * _T) ** 0.5, "expectation", within=regret_span(regret, 2))

    tuned, large = on_its_zigzag((2 / _T) ** 0.5), on_its_zigzag(1)
    return Evidence({"the tuned eta, on its zigzag": tuned}, {"eta = 1, on its own": large})


@claim("theorem-3", "Lecture, Theorem 3")
def theorem_3(trial: Trial) -> Evidence:
    """Be The Leader pays no more than the best fixed action: sum M(C_t).c_t <= M(C_T).C_T."""

    def paid_against_best(data: xr.Dataset) -> Verdict:
        paid = -data["reward"].cumsum("round")
        return tested(paid, (paid - data.regret).values, "always")

    def on(costs: UniformCosts) -> xr.Dataset:
        env = Adversarial(Simplex(2), costs)
        return trial.simulate(env, BeTheLeader(), 200, 64, record=200, trace="reward").data

    lagging = paid_against_best(trial.shared(_alternating).sel(policy="FTL"))
    return Evidence(
        {
            "constant costs": paid_against_best(on(UniformCosts([0.3, 0.7], [0.3, 0.7]))),
            "random costs": paid_against_best(on(UniformCosts([0, 0], [1, 1]))),
        },
        {"C_(t-1) in place of C_t, on alternating costs": lagging},
    )


@claim("lemma-4", "Lecture, Lemma 4")
def lemma_4(trial: Trial) -> Evidence:
    """For any q_t with q_0 = 0, playing M(C_t + q_t) has a regret of at most D times the sum of
    |q_t - q_(t-1)|, in the maximum norm."""
    rng, actions = trial.rng(), Hypercube(1)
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


@claim("corollary-5", "Lecture, Corollary 5")
def corollary_5(trial: Trial) -> Evidence:
    """Playing M(C_t + q_t) has a mean regret of at most D / eta, and with one q for all rounds so
    has every run."""
    fresh, once = (PerturbedBeTheLeader(0.01, redraw) for redraw in (True, False))
    regret = _on_zigzag(trial, FPL(0.01), 100).regret
    lagging = tested(regret, 2 / 0.01, "expectation", within=regret_span(regret, 2))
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
    euclidean = at_least(diagonal, 1 - np.linalg.norm(z, axis=-1), "always")
    return Evidence(
        {
            "exact volumes, on the axes and off them": at_least(overlap, 1 - _SHIFTS, "always"),
            "random points, with z on an axis": at_least(sampled, 1 - _SHIFTS, "expectation"),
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
