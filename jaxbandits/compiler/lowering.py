"""From a jaxpr to a graph of the core's operations, and finding what the compiler lacks.

Calls are inlined, and operations outside the core are expanded. Whatever has no expansion stays in
the graph, for `first_unsupported` to report before any code is written.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxbandits.compiler.elementwise import ELEMENTWISE
from jaxbandits.compiler.emitter import WRITERS
from jaxbandits.compiler.expansions import ELEMENTWISE_EXPANSIONS, expansion_of
from jaxbandits.compiler.ir import (
    F32,
    F64,
    U64,
    Block,
    Op,
    Var,
    holds_keys,
    holds_other_keys,
    packed,
)
from jaxbandits.compiler.operations import RULES
from jaxbandits.compiler.passes import simplified

CORE = frozenset({*RULES, *WRITERS})
MAX_ELEMENTS = 2**27  # with up to 16 lanes, a position then fits in 32 bits

# The parameter that holds the called jaxpr. Custom derivatives have been applied by now.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}
_IDENTITIES = frozenset(
    {"copy", "stop_gradient", "optimization_barrier", "name", "random_clone", "device_put"}
)


def graph_of(jaxpr: ClosedJaxpr, platform: str = "cpu") -> Block:
    """Call it with the `jax.enable_x64` setting under which `jaxpr` was traced.

    `platform` chooses the branch of each `lax.platform_dependent`. Both kernels take the CPU's.
    """
    inliner = _Inliner(platform)
    params = [_variable(var.aval) for var in _opened(jaxpr).invars]
    return simplified(inliner.block(jaxpr, params, params, None), inliner.aliases)


def _opened(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _is_jaxs(jaxpr: ClosedJaxpr) -> bool:
    """JAX keeps the traces of its own functions, whose equations so name their first caller."""
    return str(Path(jax.__file__).parent) in (_opened(jaxpr).debug_info.func_src_info or "")


def _variable(aval: object) -> Var:
    """Whatever is neither a number nor a threefry key has the dtype `object`, which is refused."""
    dtype = getattr(aval, "dtype", object)
    if holds_keys(aval):
        dtype = object if holds_other_keys(aval) else U64
    return Var(getattr(aval, "shape", ()), np.dtype(dtype))


class _Inliner:
    def __init__(self, platform: str) -> None:
        self._platform = platform
        self.aliases: dict[Var, Var] = {}  # a carry that its loop never changes -> its first value
        self._constants: dict[tuple, Var] = {}
        self._ops: list[Op] = []

    def block(
        self, jaxpr: ClosedJaxpr, params: list[Var], arguments: list[Var], source: JaxprEqn | None
    ) -> Block:
        outer, self._ops = self._ops, []
        results = self._inline(jaxpr, arguments, source)
        ops, self._ops = self._ops, outer
        return Block(params, ops, results)

    def _inline(
        self, closed: ClosedJaxpr, arguments: Sequence[Var], source: JaxprEqn | None
    ) -> list[Var]:
        """Inside an expansion or a function of JAX, `source` is the user's call of it."""
        jaxpr = _opened(closed)
        known = dict(zip(jaxpr.invars, arguments, strict=True))
        for var, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            known[var] = self._constant(var.aval, value)

        def read(atom: Any) -> Var:
            return self._constant(atom.aval, atom.val) if isinstance(atom, Literal) else known[atom]

        for equation in jaxpr.eqns:
            outputs = self._apply(equation, [read(atom) for atom in equation.invars], source)
            known.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _constant(self, aval: Any, value: Any) -> Var:
        var = _variable(aval)
        if var.dtype == object:
            return var
        var.value = np.array(packed(value) if holds_keys(aval) else value).astype(var.dtype)
        return self._constants.setdefault((var.shape, var.dtype, var.value.tobytes()), var)

    def _apply(self, equation: JaxprEqn, inputs: list[Var], source: JaxprEqn | None) -> list[Var]:
        name, params = equation.primitive.name, equation.params
        if name in _CALLS:
            called = params[_CALLS[name]]
            return self._inline(called, inputs, source or (equation if _is_jaxs(called) else None))
        outputs = [_variable(var.aval) for var in equation.outvars]
        is_conversion = name == "convert_element_type"
        if name in _IDENTITIES or (is_conversion and inputs[0].dtype == outputs[0].dtype):
            return inputs
        if name == "while" and not params["cond_jaxpr"].out_avals[0].shape:
            return self._while(params, inputs, outputs, source)
        if name == "platform_index" and (branch := self._own_branch(params)) is not None:
            return [self._constant(equation.outvars[0].aval, branch)]
        if name == "cond" and (branch := self._own_branch(params)) is not None:
            return self._inline(params["branches"][branch], inputs[1:], source)
        if name == "cond":
            return self._cond(params, inputs, outputs, source)
        is_core = name in CORE or name.startswith("scatter")
        if name == "while" or (name == "reshape" and params["dimensions"] is not None):
            is_core = False
        if not is_core and (expansion := expansion_of(equation)) is not None:
            call = None if name in ("scan", "while") else equation  # loops hold the user's code
            first, outputs = len(self._ops), self._inline(expansion, inputs, source or call)
            for op in self._ops[first:] if name in ELEMENTWISE_EXPANSIONS else ():
                op.always_ends = True
            return outputs

        if name == "gather" and holds_keys(equation.outvars[0].aval):  # fill both of their words
            params = params | {"fill_value": int(params["fill_value"] or 0) * (2**32 + 1)}
        op = Op(name, params, inputs, outputs, [], source or equation, bool(equation.effects))
        if name.startswith("scatter"):
            op.name = "scatter"
            if (combine := params["update_jaxpr"]) is not None:
                pair = [Var((), outputs[0].dtype) for _ in range(2)]
                op.blocks = [self.block(combine, pair, pair, op.source)]
        self._ops.append(op)
        return outputs

    def _own_branch(self, params: dict) -> int | None:
        """Of a `cond` on the platform, or the "platform_index" that it reads. Empty is default."""
        choices = params.get("branches_platforms") or params.get("platforms") or ()
        found = (i for i, names in enumerate(choices) if not names or self._platform in names)
        return next(found, None)

    def _while(
        self, params: dict, inputs: list[Var], outputs: list[Var], source: JaxprEqn | None
    ) -> list[Var]:
        split, first_carry = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        first, carry = inputs[first_carry:], [Var(var.shape, var.dtype) for var in outputs]
        test = self.block(params["cond_jaxpr"], carry, inputs[:split] + carry, source)
        body = self.block(params["body_jaxpr"], carry, inputs[split:first_carry] + carry, source)
        known = {i: first[i] for i, var in enumerate(carry) if body.results[i] is var}
        self.aliases.update((carry[i], var) for i, var in known.items())
        return self._add_control(Op("while", {}, first, outputs, [test, body], source), known)

    def _cond(
        self, params: dict, inputs: list[Var], outputs: list[Var], source: JaxprEqn | None
    ) -> list[Var]:
        index, *operands = inputs
        branches = [self.block(branch, [], operands, source) for branch in params["branches"]]
        choices = zip(*(branch.results for branch in branches), strict=True)
        known = {i: results[0] for i, results in enumerate(choices) if len(set(results)) == 1}
        return self._add_control(Op("cond", {}, [index], outputs, branches, source), known)

    def _add_control(self, op: Op, known: dict[int, Var]) -> list[Var]:
        """`known` holds the outputs that are the same whatever happens, and so need not be its."""
        outputs = [known.get(i, var) for i, var in enumerate(op.outputs)]
        op.keep_outputs([i for i in range(len(outputs)) if i not in known])
        op.has_effect = any(inner.has_effect for block in op.blocks for inner in block.ops)
        self._ops.append(op)
        return outputs


class Unsupported(NamedTuple):
    """`what` is a phrase such as "the operation eig", and `traceback` JAX's record of its call."""

    what: str
    traceback: Any


def first_unsupported(graph: Block) -> Unsupported | None:
    for op in graph.walk():
        if what := _lack(op):
            return Unsupported(what, op.source and op.source.source_info.traceback)
    what = _bad_array([*graph.params, *graph.results])
    return Unsupported(what, None) if what else None


def _lack(op: Op) -> str | None:
    operation = f"the operation {op.name}"
    if what := _bad_array([*op.inputs, *op.outputs]):
        return f"{operation} on {what}"
    if op.name not in CORE or (op.name == "while" and not op.blocks):
        return operation
    if op.name == "bitcast_convert_type" and op.inputs[0].shape != op.outputs[0].shape:
        return f"{operation} between types of different sizes"
    if op.params.get("mode") == lax.GatherScatterMode.ONE_HOT:
        return f"{operation} in mode 'one_hot'"
    combining = op.blocks[0].ops if op.name == "scatter" and op.blocks else []
    if any(inner.name not in ELEMENTWISE or inner.outputs[0].shape for inner in combining):
        return f"{operation} with a function that is not elementwise"
    return None


def _bad_array(variables: list[Var]) -> str | None:
    for var in variables:
        if var.dtype == object:
            return "keys of a generator other than threefry"
        if var.dtype.kind not in "biu" and var.dtype not in (F32, F64):
            return f"{var.dtype.name} numbers"
        if var.size >= MAX_ELEMENTS:
            return f"an array of {MAX_ELEMENTS:,} elements or more"
    return None
