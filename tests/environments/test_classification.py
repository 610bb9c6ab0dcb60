import numpy as np
import pandas as pd
import pytest
from helpers import shared_file

import jaxbandits as jb


def late_error(env, policy):
    regret = jb.simulate(env, policy, horizon=2000, runs=16, record=2).regret.mean("run").values
    return (regret[1] - regret[0]) / 1000


def test_text_and_missing_cells_are_features():
    table = pd.DataFrame({"colour": ["red", "blue", None] * 20, "size": [1.0, np.nan] * 30})
    env = jb.Classification(table, label=["a", "b", "c"] * 20)
    assert np.linalg.norm(env.features, axis=1).max() == pytest.approx(1)
    assert late_error(env, jb.LinUCB(multiplier=0.1)) < 0.01
    assert late_error(env, jb.Uniform()) == pytest.approx(2 / 3, abs=4 * (2 / 9 / 16_000) ** 0.5)


@pytest.mark.wide
def test_penguins():
    env = jb.Classification(pd.read_csv(shared_file("penguins.csv")), "species")
    assert env.classes == ("Adelie", "Chinstrap", "Gentoo")
    assert late_error(env, jb.LinUCB(multiplier=0.1)) < 0.05


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"x": [1, 2, 3], "y": ["a", None, "b"]}, "label is missing in row 1"),
        ({"x": ["1", "2", "3o"], "y": [0, 1, 0]}, "row 2 has '3o'"),
        ({"x": [1, 2, 3], "z": [0, 1, 0]}, "must name one of the columns"),
        ({"x": [1, 1, 1], "y": [0, 1, 0]}, "no column"),
    ],
)
def test_bad_tables(table, cause):
    with pytest.raises(ValueError, match=cause):
        jb.Classification(pd.DataFrame(table), "y")
