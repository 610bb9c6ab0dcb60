"""Routing on a real network, under congestion."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from jaxbandits.actions.paths import Paths, dag_towards
from jaxbandits.core import FeedbackKind
from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.environments.adversaries import Congestion

if TYPE_CHECKING:
    import networkx as nx


def routing_instance(
    graph: "nx.Graph",
    source: Hashable,
    target: Hashable,
    weight: str | None = None,
    feedback: FeedbackKind = "full",
    amplitude: float = 1.0,
    period: float = 1000,
    jitter: float = 0.1,
) -> Adversarial:
    """The routes from `source` on which every hop leads closer to `target`, under `Congestion`.

    A link's base delay is its attribute `weight`, or else 1, in units of the shortest route. Only
    links on some route are kept. The last three arguments are those of `Congestion`.
    """
    import networkx as nx

    dag = dag_towards(graph, target, weight)
    Paths(dag, source, target)  # refuses a source that is missing or cut off
    dag.remove_nodes_from(set(dag) - nx.descendants(dag, source) - {source})
    lengths = np.array([edge[weight] if weight else 1.0 for *_, edge in dag.edges(data=True)])
    base = lengths / (nx.shortest_path_length(dag, source, target, weight) or 1)
    costs = Congestion(base, amplitude, period, jitter)
    return Adversarial(Paths(dag, source, target), costs, feedback)
