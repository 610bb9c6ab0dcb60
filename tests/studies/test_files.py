"""The data files that a study names keep their labels."""

import numpy as np
import pandas as pd
import pytest

from jaxbandits.studies.recipes import Recipes

ARMS = pd.DataFrame({"price": [1.0, 0.0, 0.6], "quality": [0.0, 1.0, 0.8]}, ["x", "y", "z"])
THETA = pd.Series({"quality": 0.9, "price": 0.1})


@pytest.fixture
def built(tmp_path):
    ARMS.to_csv(tmp_path / "arms.csv")

    def built(**files):
        recipe = {"type": "StochasticLinear", "actions": "arms.csv", "theta": [0.1, 0.9]} | files
        return Recipes(tmp_path).build("environment", recipe)

    return built


@pytest.mark.filterwarnings("error", "ignore:.*taken as data")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (THETA.to_csv(), {}),
        (THETA.rename("theta").rename_axis("feature").to_csv(), {}),
        (THETA.to_csv(header=False), {}),
        (THETA.rename(0.5).to_csv(), {}),
        (THETA.rename("theta").reset_index().to_csv(), {}),
        (THETA.to_frame("mean").assign(se=0.5).to_csv(index_label="term"), {"columns": "mean"}),
        ('"","x"\n"1",0.1\n"2",0.9\n', {}),  # R numbers a vector that has no names
    ],
)
def test_theta_is_matched_by_the_labels_that_were_saved(built, tmp_path, text, options):
    (tmp_path / "theta.csv").write_text(text)
    assert built(theta={"file": "theta.csv"} | options).theta.tolist() == [0.1, 0.9]


def test_labels_that_do_not_match_are_refused_unless_they_are_turned_off(built, tmp_path):
    THETA.add_prefix("b_").to_csv(tmp_path / "theta.csv")
    with pytest.raises(ValueError, match=r"labelled \(b_quality, b_price\), but must match"):
        built(theta="theta.csv")
    assert built(theta={"file": "theta.csv", "index": False}).theta.tolist() == [0.9, 0.1]


def test_the_labels_of_noise_levels_and_of_parquet_are_matched_too(built, tmp_path):
    pd.Series({"z": 0.3, "x": 0.1, "y": 0.2}).to_csv(tmp_path / "noise.csv")
    THETA.to_frame("theta").to_parquet(tmp_path / "theta.parquet")
    env = built(noise_std="noise.csv", theta="theta.parquet")
    assert (env.noise_std.tolist(), env.theta.tolist()) == ([0.1, 0.2, 0.3], [0.1, 0.9])


def test_a_column_that_counts_the_rows_is_no_feature_unless_it_is_picked(built, tmp_path):
    (tmp_path / "arms.csv").write_text("id,price\n1,0.5\n2,0.25\n3,0.75\n")
    with pytest.raises(ValueError, match="first column counts the rows"):
        built()
    assert built(actions={"file": "arms.csv", "columns": ["id", "price"]}).actions.dim == 2


@pytest.mark.parametrize("weeks", [np.arange(60), pd.date_range("2023", periods=60, freq="W")])
def test_fit_sees_the_dates_of_a_file_though_index_is_not_set(tmp_path, weeks):
    logs = pd.DataFrame(np.random.default_rng(0).uniform(size=(60, 2)), weeks, ["tv", "sales"])
    logs.drop(weeks[3::4]).to_csv(tmp_path / "logs.csv", index_label="week")
    tv, sales = ({"file": "logs.csv", "columns": name} for name in logs)
    with pytest.raises(ValueError, match="rounds are missing"):
        Recipes(tmp_path).build("environment", {"type": "fit", "actions": tv, "rewards": sales})


def test_labels_are_found_in_any_column_that_is_left_out(built, tmp_path):
    (tmp_path / "theta.csv").write_text("coef,feature\n0.9,quality\n0.1,price\n")
    assert built(theta={"file": "theta.csv", "columns": ["coef"]}).theta.tolist() == [0.1, 0.9]
    ARMS.assign(id=[101, 102, 103]).to_csv(tmp_path / "ids.csv", index=False)
    (tmp_path / "noise.csv").write_text("id,sd\n103,0.3\n101,0.1\n102,0.2\n")
    actions, noise = {"file": "ids.csv", "columns": [*ARMS]}, {"file": "noise.csv", "columns": "sd"}
    assert built(actions=actions, noise_std=noise).noise_std.tolist() == [0.1, 0.2, 0.3]
