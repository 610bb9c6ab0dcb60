import math

import numpy as np
import pytest
from helpers import planned, small_env
from hypothesis import given
from hypothesis import strategies as st

import jaxbandits as jb
from jaxbandits.engine.backends import XLA, CpuKernel
from jaxbandits.engine.backends.base import Footprint
from jaxbandits.engine.batching import Group

SMALL, LARGE = Footprint(250, 8, 0), Footprint(12_000, 8, 0)


@given(
    st.integers(1, 10**7),
    st.integers(1, 64),
    st.sampled_from([SMALL, LARGE]),
    st.sampled_from([CpuKernel(), XLA("cpu")]),
)
def test_batches_stay_near_their_ideal_and_waste_few_lanes(runs, workers, footprint, backend):
    width = backend.width_for(footprint, runs, workers)
    assert 1 <= width <= 1.5 * backend.ideal_width(footprint) + 16
    assert math.ceil(runs / width) * width <= 2 * runs


@given(st.integers(1, 40), st.integers(1, 50), st.sets(st.integers(0, 39)))
def test_every_run_that_is_not_skipped_is_in_one_full_batch(runs, width, done):
    skipped = {"b": [range(run, run + 1) for run in done if run < runs]}
    batches = [*Group(["a", "b", "c"], None, width).cut(runs, skipped)]
    listed = [[(cell, run) for cell, span in batch for run in span] for batch in batches]
    wanted = [(x, run) for x in "abc" for run in range(runs) if x != "b" or run not in done]
    assert [pair for batch in listed for pair in batch] == wanted
    assert all(len(batch) == width for batch in listed[:-1]) and 0 < len(listed[-1]) <= width


def test_cells_of_few_runs_share_a_batch_and_cells_of_many_do_not():
    policies = jb.grid(jb.LinUCB, reg=[1, 2, 3])
    few, many = (planned(small_env(), policies, runs).groups for runs in (4, 4000))
    assert [len(group.cells) for group in few] == [3] and len(many) == 3


@pytest.mark.wide
def test_an_accelerator_gets_one_wide_batch(monkeypatch):
    assert XLA("gpu").width_for(LARGE, 50_000, 1) == 50_000

    def play(backend):
        return jb.simulate(small_env(), jb.LinUCB(), horizon=50, runs=5000, backend=backend).regret

    monkeypatch.setattr(XLA, "width_for", lambda self, footprint, runs, workers: runs)
    np.testing.assert_array_equal(play("xla"), play("llvm"))
