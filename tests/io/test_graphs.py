import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import shared_file

import jaxbandits as jb

LINKS = [(1, 2, 6.5), (1, 3, 4), (2, 1, 6.5), (2, 3, 5), (3, 1, 4), (3, 2, 5)]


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


def numbered(header, prefix=""):
    return "\n".join(
        [header, *(f"{prefix}{i},{u},{v},{x}" for i, (u, v, x) in enumerate(LINKS, 1))]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (numbered("LINK,A,B,km"), {}),
        (numbered("id,from_node,to_node,km", "L"), {}),
        (numbered("road,here,there,km"), {"source": "Here", "target": 2}),
    ],
)
def test_a_links_id_is_not_taken_for_an_end(saved, text, options):
    graph = jb.read_graph(saved(text), directed=True, **options)
    assert sorted(graph.edges(data="km")) == LINKS


@pytest.mark.parametrize("header", ["road,here,there,km", ""])
def test_ends_that_are_in_doubt_are_refused(saved, header):
    with pytest.raises(ValueError, match="name the ends with source and target"):
        jb.read_graph(saved(numbered(header)))


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("from,to,source,km\nA,B,survey,3\n", [("A", "B")]),
        ("origin,destination,source\nA,B,survey\n", [("A", "B")]),
        ("u,v,key,from,to\n1,2,0,2,1\n", [(1, 2)]),
        ("to_stop,from_stop,km\nA,B,1\n", [("B", "A")]),
        ("link_id,start,end,cost\n1,1,5,3\n2,2,5,1\n", [(1, 5), (2, 5)]),
        ("x,y,start,end\nA,B,9,17\n", [("A", "B")]),
        ("x,y,w\n1,2,3\n1,3,2\n2,4,4\n3,4,2\n", [(1, 2), (1, 3), (2, 4), (3, 4)]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*taken as the header")
def test_which_columns_are_the_ends(saved, text, edges):
    assert sorted(jb.read_graph(saved(text), directed=True).edges) == edges


def test_snaps_comment_declares_the_direction(saved):
    with pytest.warns(UserWarning, match="title"):
        graph = jb.read_graph(saved("# Directed graph\n# FromNodeId\tToNodeId\n1\t0\n2\t0\n2\t1\n"))
    assert sorted(graph.in_edges) == [(1, 0), (2, 0), (2, 1)]


def test_a_tree_whose_first_column_is_called_id_keeps_it_as_an_end(saved):
    graph = jb.read_graph(saved("id,parent,km\n2,1,7\n3,1,8\n4,2,9\n"), directed=True)
    assert sorted(graph.edges) == [(2, 1), (3, 1), (4, 2)]


def test_gephis_type_is_obeyed_and_its_conflicts_are_reported(saved):
    text = "Source,Target,Type,Id,Weight\n0,1,Directed,0,1.0\n1,0,Directed,1,2.0\n"
    assert sorted(jb.read_graph(saved(text)).in_edges(data="Weight")) == [(0, 1, 1), (1, 0, 2)]
    assert not jb.read_graph(saved(text.replace("Directed", "Undirected"))).is_directed()
    with pytest.warns(UserWarning, match="overrides what the file declares"):
        assert not jb.read_graph(saved(text), directed=False).is_directed()
    with pytest.raises(ValueError, match="choose with directed"):
        jb.read_graph(saved(text.replace("Directed", "Undirected", 1)))


@pytest.mark.parametrize("name", ["a.edgelist", "a.txt"])
def test_what_networkx_writes_as_an_edge_list(tmp_path, name):
    graph = nx.Graph([(0, 1, {"km": np.float64(1.5), "name": "a, b"}), (1, 2, {})])
    nx.write_edgelist(graph, tmp_path / name)
    assert jb.read_graph(tmp_path / name).adj == graph.adj
    nx.write_edgelist(nx.grid_2d_graph(2, 2), tmp_path / name)
    with pytest.raises(ValueError, match="not two nodes without spaces"):
        jb.read_graph(tmp_path / name)
    nx.write_edgelist(graph, tmp_path / name, data=False)
    assert list(jb.read_graph(tmp_path / name, header=False).edges) == list(graph.edges)


@pytest.mark.parametrize(
    "header", ["init_node\tterm_node\tlength\tb", "Init node \tTerm node \tLength \tB"]
)
def test_tntp(saved, header):
    rows = "".join(f"\t{u}\t{v}\t{x}\t0.15\t;\n" for u, v, x in LINKS)
    text = (
        f"<FIRST THRU NODE> 1\n<NUMBER OF LINKS> 6\n<END OF METADATA>\t\n\n~\t{header}\t;\n{rows}"
    )
    graph = jb.read_graph(saved(text, "net.tntp"))
    assert graph.is_directed() and sorted(graph.edges(data="length")) == LINKS
    with pytest.raises(ValueError, match="declares 7 links"):
        jb.read_graph(saved(text.replace("> 6", "> 7"), "net.tntp"))


def test_no_route_crosses_a_zone(saved):
    links = tntp(["from", "to", "km"], "1 2 1", "2 3 1", "1 4 2", "4 3 2")
    graph = jb.read_graph(saved(f"<FIRST THRU NODE> 4\n{links}", "net.tntp"))
    assert jb.routing_instance(graph, 1, 3, "km").actions.edges == [(1, 4), (4, 3)]
    with pytest.raises(ValueError, match="node 2 is a zone"):
        jb.Paths(graph, 1, 3)


def tntp(names, *rows):
    about = f"<NUMBER OF LINKS> {len(rows)}\n<END OF METADATA> \n\n"
    return about + "\n".join(["~\t" + "\t".join(names), *(f"\t{row}" for row in rows)])


def test_tntp_whose_last_column_has_no_name(saved):
    names = ["Init node", "Term node", *"abcdefg", ""]
    graph = jb.read_graph(saved(tntp(names, "1\t2\t" + "0.5\t" * 7 + "3;"), "net.tntp"))
    assert graph[1][2] == dict.fromkeys("abcdefg", 0.5) | {"link_type": 3}


def test_tntp_with_empty_and_infinite_cells(saved):
    names, rows = (
        ["from", "to", "time", "toll", ";"],
        ["1\t2\t\t4\t;", "2\t3\tinf\t\t;", "3 1 2 5 ;"],
    )
    graph = jb.read_graph(saved(tntp(names, *rows), "net.tntp"))
    expected = [{"toll": 4}, {"time": np.inf}, {"time": 2, "toll": 5}]
    assert [x for *_, x in graph.edges(data=True)] == expected
    with pytest.raises(ValueError, match="must have a cell for each"):
        jb.read_graph(saved(tntp(names, *rows, "3\t2\t5\t;"), "net.tntp"))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("from,to\nKöln,Bonn\n", "a.csv"),
        (
            '{"nodes":[{"id":"Köln"},{"id":"Bonn"}],"edges":[{"source":"Köln","target":"Bonn"}]}',
            "a.json",
        ),
    ],
)
def test_another_encoding_is_asked_for_and_then_used(saved, text, name):
    path = saved(text.encode("latin-1"), name)
    with pytest.raises(ValueError, match="encoding='latin-1'"):
        jb.read_graph(path)
    assert list(jb.read_graph(path, encoding="latin-1")) == ["Köln", "Bonn"]


def test_what_pandas_saves_gives_no_false_edges(saved):
    with pytest.raises(ValueError, match="Set header=True or header=False"):
        jb.read_graph(saved(pd.DataFrame([(5, 6), (6, 7)]).to_csv(index=False)))
    for text in "0 1\n1 2\n", "0,1\n1,2\n":
        assert list(jb.read_graph(saved(text)).edges) == [(0, 1), (1, 2)]
    with pytest.raises(ValueError, match="matrix of nodes by nodes"):
        jb.read_graph(saved(nx.to_pandas_adjacency(nx.path_graph("abc")).to_csv()))


def test_gml_with_parallel_links_and_bare_exponents(saved):
    edges = 'edge [source 0 target 1 w 5e-05 note "a 1e3"] edge [source 1 target 0 w -2E+3]'
    graph = jb.read_graph(saved(f"graph [ node [id 0] node [id 1] {edges} ]", "a.gml"))
    assert [x for *_, x in graph.edges(data=True)] == [{"w": 5e-05, "note": "a 1e3"}, {"w": -2000}]


def test_graphml_with_numbers_typed_as_strings_and_a_default(tmp_path):
    graph = nx.DiGraph(edge_default={"toll": 2.5})
    graph.add_edge("a", "b", length="12.5", code="007", name="1", toll=1.0)
    graph.add_edge("b", "c", length="3", code="8", name="2")
    nx.write_graphml(graph, tmp_path / "a.graphml")
    assert [x for *_, x in jb.read_graph(tmp_path / "a.graphml").edges(data=True)] == [
        {"length": 12.5, "code": "007", "name": "1", "toll": 1},
        {"length": 3, "code": "8", "name": "2", "toll": 2.5},
    ]


def test_json_keeps_parallel_edges_that_it_does_not_declare(saved):
    graph = nx.MultiGraph([(0, 1, {"km": 1}), (0, 1, {"km": 9})])
    data = nx.node_link_data(graph, edges="edges") | {"multigraph": False}
    assert jb.read_graph(saved(json.dumps(data), "a.json")).adj == graph.adj


@pytest.mark.filterwarnings("error")
def test_real_networks_load_as_they_are():
    heanet = jb.read_graph(shared_file("Heanet.gml"))
    assert (len(heanet), heanet.number_of_edges()) == (7, 13)
    assert jb.read_graph(shared_file("Geant2012.json")).number_of_edges() == 58
    by_json = jb.read_graph(shared_file("Abilene.json"), names="name")
    by_xml = jb.read_graph(shared_file("Abilene.graphml"), names="label")
    assert set(map(frozenset, by_json.edges())) == set(map(frozenset, by_xml.edges()))
