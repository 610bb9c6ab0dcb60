"""What makes two simulations the same study, so that one may use the other's checkpoint."""

import hashlib
import json
import math
import re

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxbandits.engine.plan import Plan
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.tracing import Traced
from jaxbandits.theory.case import UNRECORDED, as_record, versions

# Derived numbers, such as a norm, differ in their last bits between machines and library versions.
_BITS = 36


def study_of(plan: Plan) -> dict:
    """All but the number of runs, as JSON data."""
    settings = {name: value for name, value in plan.settings.items() if name != "runs"}
    return as_json({**settings, "cells": [*map(_described, plan.cells)], "record": plan.rounds})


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


def toolchain_of(plan: Plan) -> str:
    platform = plan.options.context.device.platform
    return f"jaxbandits {versions()['jaxbandits']}, jax {versions()['jax']}, {platform}"


def code_digests(plan: Plan) -> dict[str, str]:
    """A digest of the traced code, if any is the user's. Only the same toolchain can compare it."""
    codes = {cell: group.program.code for group in plan.groups for cell in group.cells}
    functions: list[Traced] = []
    for cell in (x for x in plan.cells if plan.options.probes or _has_own_code(x)):
        functions += [cell.family.traced] if cell.family else []
        functions += codes[cell].start, codes[cell].advance
    # XLA's text, unlike a fingerprint, holds no address, and so is the same in another process.
    digest = hashlib.sha256()
    for traced in dict.fromkeys(functions):
        lowered = jax.jit(jaxpr_as_fun(traced.as_written)).lower(*jax.tree.leaves(traced.inputs))
        digest.update(lowered.as_text().encode())
    loop = "" if plan.options.backends[0].draws_ahead else ", drawing round by round"
    return {toolchain_of(plan) + loop: digest.hexdigest()} if functions else {}


def first_difference(saved: object, asked: object, where: str = "") -> str | None:
    """Where two descriptions differ, in words. What is `UNRECORDED` may have been anything."""
    if isinstance(saved, dict) and isinstance(asked, dict):
        keys = (key for key in saved | asked if saved.get(key) != UNRECORDED)
        inner = [(saved.get(key), asked.get(key), f"{where}.{key}".lstrip(".")) for key in keys]
    elif isinstance(saved, list) and isinstance(asked, list):
        if len(saved) != len(asked):
            return f"{where} has {len(saved)} entries there and {len(asked)} here"
        pairs = enumerate(zip(saved, asked, strict=True))
        inner = [(*pair, f"{where}[{i}]") for i, pair in pairs]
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
    described |= {"told": case.told} if case.told else {}
    # A function's name does not say what it draws, nor does its traced code hold what runs share.
    return described | ({"shared": as_record(cell.family.shared)} if cell.family else {})


def _has_own_code(cell: Cell) -> bool:
    """Only what comes from outside the package is described as "module:name"."""
    described = _described(cell)
    leaves = jax.tree.leaves((described["environment"], described["policy"]))
    return any(isinstance(leaf, str) and (":" in leaf or " at 0x" in leaf) for leaf in leaves)
