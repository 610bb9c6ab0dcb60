"""From a jaxpr to a graph: calls are inlined, and operations outside the core are expanded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxbandits.compiler.expansions import expansion_of
from jaxbandits.compiler.ir import U64, Block, Op, Var
from jaxbandits.compiler.packed_keys import is_key, is_other_key, packed
from jaxbandits.compiler.passes import simplified
from jaxbandits.compiler.support import CORE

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

    `platform` is the target's, and chooses the branch of each `lax.platform_dependent`.
    """
    inliner = _Inliner(platform)
    params = [_variable(var.aval) for var in _opened(jaxpr).invars]
    return simplified(inliner.block(jaxpr, params, params, None), inliner.aliases)


def _opened(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _is_jaxs(jaxpr: ClosedJaxpr) -> bool:
    """JAX keeps the traces of its own functions, whose equations so name their first caller."""
    return str(Path(jax.__file__).parent) in (_opened(jaxpr).debug_info.func_src_info or "")


def _holds_keys(aval: object) -> bool:
    return is_key(getattr(aval, "dtype", object))


def _variable(aval: object) -> Var:
    """Whatever is neither a number nor a threefry key has the dtype `object`, which is refused."""
    dtype = getattr(aval, "dtype", object)
    if is_key(dtype):
        dtype = object if is_other_key(dtype) else U64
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
        var.value = np.array(packed(value) if is_key(aval.dtype) else value).astype(var.dtype)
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
        if name in ("cond", "platform_index") and (branch := self._own_branch(params)) is not None:
            if name == "cond":
                return self._inline(params["branches"][branch], inputs[1:], source)
            return [self._constant(equation.outvars[0].aval, branch)]
        if name == "cond":
            return self._cond(params, inputs, outputs, source)
        is_core = name in CORE or name.startswith("scatter")
        if name == "while" or (name == "reshape" and params["dimensions"] is not None):
            is_core = False
        if not is_core and (expansion := expansion_of(equation)) is not None:
            holds_users_code = name in ("scan", "while")
            return self._inline(
                expansion, inputs, source or (None if holds_users_code else equation)
            )

        if name == "gather" and _holds_keys(equation.outvars[0].aval):  # fill both of their words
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
        changed = [i for i, var in enumerate(carry) if body.results[i] is not var]
        for i in set(range(len(carry))) - set(changed):
            self.aliases[carry[i]] = outputs[i] = first[i]

        def kept(variables: list[Var]) -> list[Var]:
            return [variables[i] for i in changed]

        test.params = body.params = kept(carry)
        body.results = kept(body.results)
        self._add_control(Op("while", {}, kept(first), kept(outputs), [test, body], source))
        return outputs

    def _cond(
        self, params: dict, inputs: list[Var], outputs: list[Var], source: JaxprEqn | None
    ) -> list[Var]:
        index, *operands = inputs
        branches = [self.block(branch, [], operands, source) for branch in params["branches"]]
        chosen = []
        for i, result in enumerate(branches[0].results):
            if all(branch.results[i] is result for branch in branches):
                outputs[i] = result
            else:
                chosen.append(i)
        for branch in branches:
            branch.results = [branch.results[i] for i in chosen]
        self._add_control(Op("cond", {}, [index], [outputs[i] for i in chosen], branches, source))
        return outputs

    def _add_control(self, op: Op) -> None:
        op.has_effect = any(inner.has_effect for block in op.blocks for inner in block.ops)
        self._ops.append(op)
