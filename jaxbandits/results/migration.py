"""Files of earlier formats are brought up to date here, as they are opened, and nowhere else."""

from typing import Any

from jaxbandits.theory.case import UNRECORDED, Record


def study(saved: Record, version: int) -> Record:
    """A checkpoint's description of its study."""
    if version > 1:
        return saved
    cells = [{"shared": UNRECORDED} | _with_positional(cell) for cell in saved["cells"]]
    # Format 1 also listed each probe among the traces, as "name (keep)".
    trace = [name for name in saved["trace"] if not name.endswith(")")]
    return saved | {"cells": cells, "trace": trace}


def batch_about(about: Record) -> Record:
    """Version 0.1 had only XLA, and recorded no more than "jaxbandits 0.1.0, jax 0.8.0, cpu"."""
    *packages, device = about["toolchain"].split(", ")
    played_on = {"device": device} | dict(package.split() for package in packages)
    return {"backend": "xla", "played_on": played_on} | about


def _with_positional(description: Any) -> Any:
    """Version 0.1 left out the positional arguments of a `functools.partial`."""
    if isinstance(description, list):
        return [*map(_with_positional, description)]
    if not isinstance(description, dict):
        return description
    inner = {key: _with_positional(value) for key, value in description.items()}
    # A built-in class is recorded by its bare name, which alone is capitalised and has no colon.
    name = description.get("type") if "arguments" in description else None
    may_be_partial = isinstance(name, str) and (":" in name or not name[:1].isupper())
    return {"positional": UNRECORDED} | inner if may_be_partial else inner
