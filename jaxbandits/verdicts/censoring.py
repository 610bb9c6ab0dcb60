"""Runs that the horizon cut short.

Such a run's "samples" fall short of its stopping time, and it may yet be "wrong". So both values
could only rise, which lets them refute an upper bound or confirm a lower one, and nothing more.
Its regret could rise too. That counts where policies are compared, but not against a bound, which
speaks of the regret by each round.
"""

import numpy as np

from jaxbandits.theory.ranges import may_rise
from jaxbandits.verdicts.samples import Sample, Sampled
from jaxbandits.verdicts.scales import Scale, Variable


def unstopped(runs: Sampled, variable: Variable, rounds: np.ndarray) -> np.ndarray | None:
    """A column of flags, a row a run. None unless it is one of those variables, at the horizon."""
    if not may_rise(runs.case, variable.name) or [*rounds] != [runs.case.horizon]:
        return None
    return runs.sample("stopped", rounds).values == 0


def scale_of(runs: Sampled, variable: Variable, sample: Sample, is_cut: np.ndarray | None) -> Scale:
    """That of `sample`. Once a run has been cut short, nothing limits the mean from above."""
    scale = variable.scale(runs.case, sample.rounds, *sample.extremes)
    if is_cut is None or not is_cut.any():
        return scale
    return scale._replace(highest=np.full(1, np.inf), is_light=False, unstopped=int(is_cut.sum()))
