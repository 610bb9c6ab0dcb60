import json

import networkx as nx
import numpy as np
import openpyxl
import pytest
from helpers import shared_file

import jaxbandits as jb
from jaxbandits.io import tables

CLEAN = "tv,web\n0.5,1\n-0.25,2\n1500.75,3\n"
VALUES = [[0.5, 1], [-0.25, 2], [1500.75, 3]]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,\r\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        "tv;web\n0,5;1\n\u22120,25;2\n1.500,75;3",
        'tv,web\n0.5,1\n-2.5e-1,2\n"1,500.75",3',
    ],
)
def test_other_spellings_of_a_table_read_alike(saved, text):
    table = jb.read_table(saved(text))
    assert (list(table), table.to_numpy().tolist()) == (["tv", "web"], VALUES)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Spend in 2024\n\n" + CLEAN, "title"),
        ("Spend in 2024,\n" + CLEAN, "title"),
        (CLEAN.replace("2\n", "2\n\n"), "blank rows are left out: 4"),
        (",tv,web\n0,0.5,1\n1,-0.25,2\n2,1500.75,3\n", "index"),
        (",0,1\n0,0.5,1\n1,-0.25,2\n2,1500.75,3\n", "index"),
    ],
)
def test_what_is_left_out_is_said(saved, text, word):
    with pytest.warns(UserWarning, match=word):
        assert jb.read_table(saved(text)).to_numpy().tolist() == VALUES


def test_a_header_is_told_from_data(saved):
    assert jb.read_table(saved(CLEAN[7:])).to_numpy().tolist() == VALUES
    years = saved(CLEAN.replace("tv,web", "2023,2024"))
    with pytest.warns(UserWarning, match="row 1 is taken as data"):
        assert len(jb.read_table(years)) == 4
    assert jb.read_table(years, header=True, columns=["2024"])["2024"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("-0.25", "o.25"), r"table\.csv, row 3, column 'tv': 'o.25'"),
        (CLEAN.replace("-0.25", "1e999"), "row 3, column 'tv'"),
        (CLEAN + "1,2,3\n", "row 5: it has 3 cells"),
        (CLEAN + "1\n", "row 5: it has 1 cells"),
        (CLEAN + "Total,6\n", "row of totals"),
        ("0.5,x\n1,2\n3,4\n", "text among numbers"),
        ("a;b\n1,234;1\n2,500;2\n", "set decimal"),
        ("tv\n0,5\n1,25\n", "one number or two"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("\n,\n", "is empty"),
        ("prix\u20ac,b\n1,2\n".encode("cp1252"), "save it as UTF-8"),
        ("price,b\n$1.50,2\n$3,4\n", "row 2, column 'price'.*no unit"),
    ],
)
def test_what_cannot_be_read_is_named(saved, text, cause):
    with pytest.raises(ValueError, match=cause):
        jb.read_table(saved(text))


def test_a_file_past_the_limit_is_refused_unread(saved):
    with (path := saved("")).open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is 256 MiB"):
        jb.read_table(path)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Spend"], [], ["TV", "web"], *VALUES]:
        book.active.append([None, *row])
    book.create_sheet("notes").append(["by hand"])
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="name one with sheet"):
        jb.read_table(tmp_path / "book.xlsx")
    with pytest.warns(UserWarning, match="title"):
        table = jb.read_table(tmp_path / "book.xlsx", sheet="Sheet", columns=["tv", 1])
    assert (table.index.tolist(), table.to_numpy().tolist()) == ([4, 5, 6], VALUES)


def test_every_format_gives_the_same_graph(saved, tmp_path):
    graph = nx.DiGraph([("NA", "b", {"km": 1.5}), ("b", "c", {"km": 2.0})])
    nx.write_graphml(graph, tmp_path / "a.graphml")
    nx.write_gml(graph, tmp_path / "a.GML")
    found = [jb.read_graph(tmp_path / name) for name in ("a.graphml", "a.GML")]
    for key in "edges", "links":
        text = "\ufeff" + json.dumps(nx.node_link_data(graph, edges=key))
        found.append(jb.read_graph(saved(text, "a.json")))
    found.append(jb.read_graph(saved("km;To;From\r\n1,5;b;NA\r\n2;c;b"), directed=True))
    for other in found:
        assert other.is_directed() and other.adj == graph.adj
    with pytest.warns(UserWarning, match="taken as data"):
        assert list(jb.read_graph(saved("a,b\nb,c\nb,c\n")).edges()) == [
            ("a", "b"),
            *[("b", "c")] * 2,
        ]
    with pytest.warns(UserWarning, match="'Oslo' and 'OSLO' are taken as two nodes"):
        jb.read_graph(saved("from,to\nOslo,Rome\nOSLO,Bern\n"))
    with pytest.raises(ValueError, match="needs a column source/from"):
        jb.read_graph(saved("target,km\nOslo,1\n"))
    with pytest.raises(ValueError, match="lacks the entry 'nodes'"):
        jb.read_graph(saved("{}", "a.json"))


@pytest.mark.filterwarnings("error")
def test_real_files_load_as_they_are():
    penguins = jb.read_table(shared_file("penguins.csv"))
    assert penguins.shape == (344, 8) and penguins.isna().sum().sum() == 19
    assert np.nanmax(penguins["body_mass_g"]) == 6300
    assert jb.read_graph(shared_file("Geant2012.json")).number_of_edges() == 58
    by_json = jb.read_graph(shared_file("Abilene.json"), names="name")
    by_xml = jb.read_graph(shared_file("Abilene.graphml"), names="label")
    assert set(map(frozenset, by_json.edges())) == set(map(frozenset, by_xml.edges()))
