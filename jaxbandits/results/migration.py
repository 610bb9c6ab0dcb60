"""Stored files of earlier formats are brought up to date here, as they are opened.

No other code knows that a file was old.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbandits.core.decimals import as_written
from jaxbandits.theory.case import UNRECORDED, NotRecorded, Record

FIRST_WITH_DIGEST = 2  # of the formats of a result
# For these policies, the constant whose absence shows that a result predates their theorems.
_LATER_CONSTANTS = {"PhasedElimination": ("tuned", "arms"), "CombUCB1": ("truth", "iid")}
# Defaults up to release 0.2 that now depend on the problem. `unit` was then no argument.
_FORMER_DEFAULTS: dict[str, Record] = {
    "LinTS": {"reg": 1.0},
    "DynLinUCB": {"extra_hold": 0},
    "PhasedElimination": {"unit": 1.0},
    "SupLinUCB": {"unit": 1.0},
}


def experiment(experiment: Record, arrays: dict[str, np.ndarray], version: int) -> Record:
    """A result's attribute "experiment". `arrays` are those of the group "inputs"."""
    if version < 2:
        # Each array had a variable of its own, and XLA was the only back end.
        experiment = _rebuilt(experiment, lambda x: _array_named(x, arrays))
        experiment["names"], experiment["settings"]["backend"] = {}, "xla"
        experiment["cases"] = _rebuilt(experiment["cases"], _with_positional)
    for case in experiment["cases"]:
        if version < 3 and "gap" in (truth := case["truth"]):
            truth.setdefault("max_gap", truth["gap"])
            if ":" not in case["environment"]["type"]:  # a user's own may mean something else by it
                del truth["gap"]
        if version < 3:
            case["former_defaults"] = former = _former_defaults(case["policy"])
            case["tuned"] |= former
            case["policy"]["arguments"] |= former
            _mark_if_hasty(case["policy"], case["truth"].get("delay", 0))
        kind, name = _LATER_CONSTANTS.get(case["policy"]["type"], (None, None))
        if kind and name not in case[kind]:
            case[kind] = _Incomplete(case[kind])
    return experiment


def study(saved: Record, version: int) -> Record:
    """A checkpoint's description of its study."""
    if version > 1:
        return saved
    cells = [{"shared": UNRECORDED} | x for x in _rebuilt(saved["cells"], _with_positional)]
    for cell in cells:
        # Whether today's default gives the same runs shows when some are played again.
        cell["policy"]["arguments"] |= dict.fromkeys(_former_defaults(cell["policy"]), UNRECORDED)
        shared = cell["shared"] if isinstance(cell["shared"], dict) else cell["environment"]
        given = shared.get("arguments", {}) if isinstance(shared, dict) else {}
        _mark_if_hasty(cell["policy"], given.get("delay", 0))
        # A number was labelled with its rounding error.
        cell["labels"] = [[axis, as_written(label)] for axis, label in cell["labels"]]
    # Each probe was listed among the traces too, as "name (keep)".
    trace = [name for name in saved["trace"] if not name.endswith(")")]
    return saved | {"cells": cells, "trace": trace}


def batch(about: Record) -> Record:
    """The entry "about" of a checkpoint's batch.

    Release 0.1 had only XLA, and recorded no more than "jaxbandits 0.1.0, jax 0.8.0, cpu".
    """
    *packages, device = about["toolchain"].split(", ")
    played_on = {"device": device} | dict(package.split() for package in packages)
    return {"format": 1, "backend": "xla", "played_on": played_on, "arithmetic": played_on} | about


class _Incomplete(dict):
    def __missing__(self, name: str) -> None:
        raise NotRecorded(name)


def _former_defaults(policy: Record) -> Record:
    former = _FORMER_DEFAULTS.get(policy["type"], {})
    return {name: x for name, x in former.items() if policy["arguments"].get(name, x) == x}


def _mark_if_hasty(policy: Record, delay: Any) -> None:
    """Up to release 0.2, explore-then-commit did not wait. No policy of today matches this mark."""
    if policy["type"] == "ExploreThenCommit" and np.any(delay):
        policy["arguments"]["waits_for_late_rewards"] = False


def _with_positional(description: Record) -> Record:
    """Release 0.1 left out the positional arguments of a `functools.partial`."""
    name = description.get("type") if "arguments" in description else None
    # A built-in class is recorded by its bare name, which alone is capitalised and has no colon.
    may_be_partial = isinstance(name, str) and (":" in name or not name[:1].isupper())
    return {"positional": UNRECORDED} | description if may_be_partial else description


def _array_named(node: Record, arrays: dict[str, np.ndarray]) -> Record | np.ndarray:
    return arrays[node["__array__"]] if node.keys() == {"__array__"} else node


def _rebuilt(node: Any, change: Callable[[Record], Any]) -> Any:
    """With `change` applied to each dict in it, innermost first."""
    if isinstance(node, dict):
        return change({key: _rebuilt(value, change) for key, value in node.items()})
    return [_rebuilt(item, change) for item in node] if isinstance(node, list) else node
