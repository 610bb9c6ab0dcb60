import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import jaxbandits as jb

pytestmark = pytest.mark.filterwarnings("error")

ARFF = """% Three days, made up.
@RELATION days
@attribute 'wind speed' real
@attribute grade {1,2,3}
@attribute "sky" {clear,NA}

@data
0.5,3,clear
?,1,NA
% a remark
2,3,?
"""


@pytest.mark.parametrize("name", ["a1a", "train.txt", "train.libsvm"])
def test_libsvm(saved, name):
    table = jb.read_table(saved("\ufeff+1 1:0.7 3:-1 \r\n-1\r\n-1 2:5e-1 # a remark\r\n", name))
    expected = {"label": [1, -1, -1], "1": [0.7, 0, 0], "2": [0, 0, 0.5], "3": [-1, 0, 0]}
    assert table.to_dict("list") == expected
    assert jb.Classification(table, "label").classes == ("-1", "1")


def test_libsvm_that_counts_from_0(tmp_path):
    dump_svmlight_file([[0.5, 0], [0, 2]], [0.25, 1], str(tmp_path / "a"), comment="made up")
    assert jb.read_table(tmp_path / "a").to_numpy().tolist() == [[0.25, 0.5, 0], [1, 0, 2]]


def test_times_of_day_are_not_libsvm(saved):
    assert jb.read_table(saved("n at\n1 10:30\n2 11:45\n"), separator=" ")["at"].iloc[0] == "10:30"
    assert jb.read_table(saved("7 10:30\n9 11:45\n"), separator=" ", header=False).shape == (2, 2)


def test_arff_keeps_classes_apart_from_amounts(saved):
    table = jb.read_table(saved(ARFF, "days.ARFF"))
    expected = {"wind speed": [0.5, "-", 2], "grade": [*"313"], "sky": ["clear", "NA", "-"]}
    assert table.astype(object).fillna("-").to_dict("list") == expected
    assert table["grade"].dtype == "category"


def test_parquet_keeps_its_index_and_takes_the_options(tmp_path):
    weeks = pd.to_datetime(["2024-01-08", "2024-01-01"]).rename("week")
    table = pd.DataFrame({"region": ["na", "eu"], "tv": [0.1, -999], "web": [1, 2]}, weeks)
    table.to_parquet(path := tmp_path / "logs.parquet")
    pd.testing.assert_frame_equal(jb.read_table(path), table)
    picked = jb.read_table(path, index="Region", columns=1, missing=-999)
    np.testing.assert_equal(picked.to_dict(), {"tv": {"na": 0.1, "eu": np.nan}})
    with pytest.raises(ValueError, match="set no header"):
        jb.read_table(path, header=False)


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("1,3 1:0.5\n2 2:1\n", "a", "one label in each row"),
        ("1 1:0.5\n2 1:x\n", "a", "not LIBSVM"),
        ("1 1:0.5\n2 900000000:1\n", "a", "with its zeros, and the limit is 256 MiB"),
        (ARFF.replace("?,1", "?,4"), "a.arff", "line 9: .*4 value not in"),
        (ARFF.replace("2,3,?", "2,3"), "a.arff", "line 11"),
        (ARFF.replace("real", "string"), "a.arff", "no string attribute"),
        (ARFF.partition("0.5")[0], "a.arff", "has no data"),
        ("a,b\n1,2\n", "a.arff", "not ARFF"),
        ("a,b\n1,2\n", "a.parquet", "not Parquet"),
    ],
)
def test_what_cannot_be_read_is_named(saved, text, name, cause):
    with pytest.raises(ValueError, match=cause):
        jb.read_table(saved(text, name))


def test_a_missing_library_names_the_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match=r"pyarrow is missing: .*\[data\]"):
        jb.read_table(saved("", "a.parquet"))
