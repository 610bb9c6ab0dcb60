"""Choosing the run that a verdict hands over."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from jaxbandits.results.curves import Curves
from jaxbandits.results.replay import Replay
from jaxbandits.theory.bound import SIGNS, evaluate
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.verdict import Verdict


def replay_telling_run(
    replay: Callable[..., Replay], data: xr.Dataset, case: Case, verdict: Verdict, *options: object
) -> Replay:
    run = _closest_run(data, case, verdict) if verdict.run is None else verdict.run
    return replay(case, int(data["run"][run]), *options)


def _closest_run(data: xr.Dataset, case: Case, verdict: Verdict) -> int:
    bound = verdict.bound
    if bound is None or not len(verdict.rounds):
        raise ValueError(f"this verdict tested no run. {verdict.evidence}")
    curves = Curves.of(data, verdict.variable, case, by_run=True)
    if bound.holds == "expectation" and verdict.round and verdict.round in curves.rounds:
        curves = curves.at([verdict.round])
    elif bound.holds != "expectation" and verdict.round is not None:
        raise ValueError(
            f"only statistics were kept of round {verdict.round:,}, which do not say which run "
            "broke the bound: simulate with keep='runs'"
        )
    elif np.isin(curves.rounds, verdict.rounds).any():
        curves = curves.at(verdict.rounds)
    limit = evaluate(bound.formula, curves.rounds).T
    with np.errstate(invalid="ignore"):  # a probe or a bound may be infinite
        excess = np.max([sign * (curves.kept.values - limit) for sign in SIGNS[bound.side]], axis=0)
        relative = excess / np.where(limit == 0, 1, np.abs(limit))
    return int(np.nan_to_num(relative, nan=-np.inf).max(axis=1).argmax())
