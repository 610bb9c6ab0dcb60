"""Best-arm identification: the chance of a wrong answer, and the samples that any policy needs."""

from jax.scipy.special import ndtri

import jaxbandits as jb
from jaxbandits import Result
from jaxbandits.claims.claim import Evidence, Trial, by_theorem, claim, settled
from jaxbandits.core.annotations import Matrix, Number, Round

_DELTA, _CAP = 0.05, 200_000


class _Peeking(jb.TrackAndStop):
    """It makes, after every round, the z-test that is valid for one round chosen beforehand."""

    def threshold(self, gram: Matrix, t: Round) -> Number:
        return ndtri(self.delta) ** 2 / 2


def _stopped_runs(trial: Trial) -> list[Result]:
    """The gap is small, so a rule has many rounds in which to err. The last is the control's."""
    env = jb.StochasticLinear([[1.0, 0.0], [0.0, 1.0], [0.6, 0.6]], [1, 0.75])
    lingape = jb.LinGapE(_DELTA, theta_bound=2)  # which takes in the nearest alternatives
    policies = jb.TrackAndStop(_DELTA), jb.RAGE(_DELTA), lingape, _Peeking(_DELTA)
    return [trial.simulate(env, policy, _CAP, 256, record=1) for policy in policies]


def _evidence(trial: Trial, variable: str) -> Evidence:
    *proven, control = trial.shared(_stopped_runs)
    tests = {result.cases[0].name: by_theorem(result, variable) for result in proven}
    bound = tests["TrackAndStop"].bound
    assert bound is not None
    return Evidence(
        tests, {"a z-test after every round": settled(control, bound, None, variable=variable)}
    )


@claim("error-bound", "Fiez et al. (2019); Xu et al. (2018); Jedra and Proutiere (2020)")
def error_bound(trial: Trial) -> Evidence:
    """RAGE, LinGapE and track-and-stop each stop with a wrong answer with a chance of at most
    delta."""
    return _evidence(trial, "wrong")


@claim("sample-lower-bound", "Jedra and Proutiere (2020)")
def sample_lower_bound(trial: Trial) -> Evidence:
    """A policy that errs with a chance of at most delta on every instance takes, on average, at
    least T* (1 - 2 delta) log((1 - delta) / delta) samples."""
    return _evidence(trial, "samples")
