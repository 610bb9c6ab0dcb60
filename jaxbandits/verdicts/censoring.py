"""Runs that the horizon cut short.

Such a run's "samples" fall short of its stopping time, and it may yet be "wrong". So both values
could only rise, which lets them refute an upper bound or confirm a lower one, and nothing more.
"""

import numpy as np

from jaxbandits.theory.ranges import is_censored
from jaxbandits.verdicts.samples import Sample, Sampled
from jaxbandits.verdicts.scales import Scale, Variable


def unstopped(runs: Sampled, variable: Variable, rounds: np.ndarray) -> np.ndarray | None:
    """A column of flags, a row a run. None unless it is one of those variables, at the horizon."""
    if not is_censored(runs.case, variable.name) or [*rounds] != [runs.case.horizon]:
        return None
    return runs.sample("stopped", rounds).values == 0


def scale_of(runs: Sampled, variable: Variable, sample: Sample) -> Scale:
    """That of `sample`. Once a run has been cut short, the stopping time has no greatest value."""
    scale = variable.scale(runs.case, sample.rounds, *sample.extremes)
    if (cut := unstopped(runs, variable, sample.rounds)) is None or not cut.any():
        return scale
    scale = scale._replace(unstopped=int(cut.sum()))
    if variable.name != "samples":
        return scale
    return scale._replace(highest=np.full(1, np.inf), is_light=False)
