"""Public data, from the packages of the `data` extra."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


def backbone(name: str = "topozoo/Abilene") -> "nx.Graph":
    """A real network from TopoHub (Jurkiewicz, 2023), with each link's length in km as "dist".

    Those under "topozoo/" come from the Internet Topology Zoo (Knight et al., 2011; CC BY 4.0).
    """
    import networkx as nx

    try:
        topology = from_extra("topohub").get(name, use_names=True)
    except KeyError:
        raise ValueError(f"name {name!r} is not in TopoHub; one that is: topozoo/Abilene") from None
    return nx.node_link_graph(topology, edges="edges")


def digits() -> "pd.DataFrame":
    """scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak, 1998), labelled by "target"."""
    return from_extra("sklearn.datasets").load_digits(as_frame=True).frame


def from_extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is missing: install jaxbandits with its extra, pip install '.[data]'"
        ) from None
