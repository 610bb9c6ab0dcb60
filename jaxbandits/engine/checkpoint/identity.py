"""What makes two simulations the same study, so that one may use the other's checkpoint."""

import hashlib
import json
import math
import re
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxbandits.engine.backends.tracing import Traced
from jaxbandits.engine.execute.work import Work
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.results.describe import describe, versions

# Derived numbers, such as a norm, differ in their last bits between machines and library versions.
_BITS = 36


def study_of(work: Work) -> dict[str, Any]:
    """All but the number of runs, as JSON data in which a digest stands for each array."""
    settings = {name: value for name, value in work.settings.items() if name != "runs"}
    cells = [_described(cell) for cell in work.cells]
    digests: dict[int, str] = {}

    def digest(array: np.ndarray) -> str:
        if id(array) not in digests:
            fraction, exponent = np.frexp(np.asarray(array, float))
            rounded = np.ldexp(np.round(fraction * 2.0**_BITS), exponent - _BITS)
            content = hashlib.sha256(np.ascontiguousarray(rounded, "<f8").data).hexdigest()[:16]
            digests[id(array)] = f"array {array.shape} {content}"
        return digests[id(array)]

    text = json.dumps({**settings, "cells": cells, "record": work.rounds}, default=digest)
    return json.loads(re.sub(r" at 0x[0-9a-fA-F]+", "", text))


def toolchain(work: Work) -> str:
    own = versions()
    return f"jaxbandits {own['jaxbandits']}, jax {own['jax']}, {work.context.device.platform}"


def code_of(work: Work) -> dict[str, str]:
    """A digest of the traced code, if any is the user's. Only the same toolchain can compare it."""
    functions: list[Traced] = []
    codes = {cell: batch.program.code for batch in work.batches for cell in batch.cells}
    for cell in filter(_has_own_code, work.cells):
        functions += [cell.instances.traced] if cell.instances else []
        functions += codes[cell].start, codes[cell].advance
    # XLA's text, unlike a fingerprint, holds no address, and so is the same in another process.
    digest = hashlib.sha256()
    for traced in dict.fromkeys(functions):
        lowered = jax.jit(jaxpr_as_fun(traced.jaxpr)).lower(*jax.tree.leaves(traced.inputs))
        digest.update(lowered.as_text().encode())
    return {toolchain(work): digest.hexdigest()} if functions else {}


def first_difference(saved: Any, asked: Any, where: str = "") -> str | None:
    """A key that only `asked` has is no difference, so that a later version may add arguments."""
    if isinstance(saved, dict) and isinstance(asked, dict):
        inner = [(x, asked.get(key), f"{where}.{key}".lstrip(".")) for key, x in saved.items()]
    elif isinstance(saved, list) and isinstance(asked, list):
        if len(saved) != len(asked):
            return f"{where} has {len(saved)} entries there and {len(asked)} here"
        inner = [(*pair, f"{where}[{i}]") for i, pair in enumerate(zip(saved, asked, strict=True))]
    elif isinstance(saved, float) and isinstance(asked, float):
        is_same = math.isclose(saved, asked, rel_tol=2.0**-_BITS)
        return None if is_same else f"{where} is {saved} there and {asked} here"
    else:
        return None if saved == asked else f"{where} is {saved!r:.60} there and {asked!r:.60} here"
    return next(filter(None, (first_difference(*pair) for pair in inner)), None)


def _described(cell: Cell) -> dict[str, Any]:
    env = describe(cell.instances.function if cell.instances else cell.env)
    own = {"labels": list(cell.labels.items()), "horizon": cell.horizon}
    return own | {"environment": env, "policy": describe(cell.policy)}


def _has_own_code(cell: Cell) -> bool:
    """Only what comes from outside the package is described as "module:name"."""
    described = _described(cell)
    leaves = jax.tree.leaves((described["environment"], described["policy"]))
    return any(isinstance(leaf, str) and (":" in leaf or " at 0x" in leaf) for leaf in leaves)
