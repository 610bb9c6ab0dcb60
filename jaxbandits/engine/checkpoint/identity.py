"""What makes two simulations the same study, so that one may use the other's checkpoint."""

import hashlib
import json
import math
import re
from collections.abc import Mapping

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxbandits.engine.backends.tracing import Traced
from jaxbandits.engine.play.code import Code
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.theory.case import as_record, versions

# Derived numbers, such as a norm, differ in their last bits between machines and library versions.
_BITS = 36


def study_of(settings: dict, cells: list[Cell], rounds: np.ndarray) -> dict:
    """All but the number of runs, as JSON data."""
    settings = {name: value for name, value in settings.items() if name != "runs"}
    return as_json({**settings, "cells": [*map(_described, cells)], "record": rounds})


def as_json(description: dict) -> dict:
    """With a digest for each array, and no address in memory, so that two can be compared."""
    digests: dict[int, str] = {}

    def digest(array: np.ndarray) -> str:
        if id(array) not in digests:
            fraction, exponent = np.frexp(np.asarray(array, float))
            rounded = np.ldexp(np.round(fraction * 2.0**_BITS), exponent - _BITS)
            content = hashlib.sha256(np.ascontiguousarray(rounded, "<f8").data).hexdigest()[:16]
            digests[id(array)] = f"array {array.shape} {content}"
        return digests[id(array)]

    text = json.dumps(description, default=digest)
    return json.loads(re.sub(r" at 0x[0-9a-fA-F]+", "", text))


def toolchain_of(platform: str) -> str:
    return f"jaxbandits {versions()['jaxbandits']}, jax {versions()['jax']}, {platform}"


def code_of(codes: Mapping[Cell, Code], toolchain: str) -> dict[str, str]:
    """A digest of the traced code, if any is the user's. Only the same toolchain can compare it."""
    functions: list[Traced] = []
    for cell in (x for x in codes if _has_own_code(x) or codes[x].signature.probes):
        functions += [cell.family.traced] if cell.family else []
        functions += codes[cell].start, codes[cell].advance
    # XLA's text, unlike a fingerprint, holds no address, and so is the same in another process.
    digest = hashlib.sha256()
    for traced in dict.fromkeys(functions):
        lowered = jax.jit(jaxpr_as_fun(traced.jaxpr)).lower(*jax.tree.leaves(traced.inputs))
        digest.update(lowered.as_text().encode())
    return {toolchain: digest.hexdigest()} if functions else {}


def first_difference(
    saved: object, asked: object, where: str = "", may_grow: bool = True
) -> str | None:
    """With `may_grow`, a key that only `asked` has is no difference.

    That lets a later version record more, or give a built-in class another field. It never holds
    for what a user passed: the arguments of a function, or a dict of their own.
    """
    if isinstance(saved, dict) and isinstance(asked, dict):
        is_ours = "arguments" in saved and _is_built_in_class(saved.get("type"))
        inner = []
        for key in saved if may_grow else saved | asked:
            value = saved.get(key)
            is_record = isinstance(value, dict) and "arguments" in value
            grows = key == "cells" or is_record or (key == "arguments" and is_ours)
            inner.append((value, asked.get(key), f"{where}.{key}".lstrip("."), grows))
    elif isinstance(saved, list) and isinstance(asked, list):
        if len(saved) != len(asked):
            return f"{where} has {len(saved)} entries there and {len(asked)} here"
        pairs = enumerate(zip(saved, asked, strict=True))
        inner = [(*pair, f"{where}[{i}]", may_grow) for i, pair in pairs]
    elif isinstance(saved, float) and isinstance(asked, float):
        is_same = math.isclose(saved, asked, rel_tol=2.0**-_BITS)
        return None if is_same else f"{where} is {saved} there and {asked} here"
    else:
        return None if saved == asked else f"{where} is {saved!r:.60} there and {asked!r:.60} here"
    return next(filter(None, (first_difference(*pair) for pair in inner)), None)


def _described(cell: Cell) -> dict:
    case = cell.case
    place = {"labels": list(case.labels.items()), "horizon": case.horizon}
    env = case.environment["drawn_by"] if cell.family else case.environment
    described = place | {"environment": env, "policy": case.policy}
    # A function's name does not say what it draws, nor does its traced code hold what runs share.
    return described | ({"shared": as_record(cell.family.shared)} if cell.family else {})


def _is_built_in_class(name: object) -> bool:
    """Built-ins are recorded by their bare names, and only those of classes are capitalised."""
    return isinstance(name, str) and ":" not in name and name[:1].isupper()


def _has_own_code(cell: Cell) -> bool:
    """Only what comes from outside the package is described as "module:name"."""
    described = _described(cell)
    leaves = jax.tree.leaves((described["environment"], described["policy"]))
    return any(isinstance(leaf, str) and (":" in leaf or " at 0x" in leaf) for leaf in leaves)
