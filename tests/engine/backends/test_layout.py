import math

import numpy as np
from helpers import small_env
from hypothesis import given
from hypothesis import strategies as st

import jaxbandits as jb
from jaxbandits.engine.backends import layout
from jaxbandits.engine.execute import plan

SMALL, LARGE = layout.Footprint(250, 8, 0), layout.Footprint(12_000, 8, 0)


@given(
    st.integers(1, 10**7),
    st.integers(1, 64),
    st.sampled_from([SMALL, LARGE]),
    st.sampled_from(["llvm", "xla"]),
)
def test_tiles_stay_near_their_ideal_and_waste_few_lanes(runs, workers, footprint, backend):
    width = layout.choose_layout(footprint, runs, workers, backend, "cpu").width
    assert 1 <= width <= 1.5 * layout.ideal_width(footprint, backend, "cpu") + 16
    assert math.ceil(runs / width) * width <= 2 * runs


def test_an_accelerator_gets_one_wide_tile(monkeypatch):
    assert layout.choose_layout(LARGE, 50_000, 1, "xla", "gpu").width == 50_000

    def play():
        return jb.simulate(small_env(), jb.LinUCB(), horizon=50, runs=5000).regret

    def as_on_a_gpu(footprint, runs, *_):
        return layout.choose_layout(footprint, runs, 1, "xla", "gpu")

    usual = play()
    monkeypatch.setattr(plan, "choose_layout", as_on_a_gpu)
    np.testing.assert_array_equal(play(), usual)
