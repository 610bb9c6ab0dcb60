"""Noticing a signed integer that wraps around in a user's own code, as `t**2` does in 32 bits.

Each integer operation on a user's line is repeated in floats. Where the two disagree, the value is
marked with that line, and so is whatever is computed from it. A branch that `jnp.where` drops takes
its mark with it. Unsigned integers are left alone, since hashing relies on their wrapping.
"""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jaxtyping import PyTree

from jaxbandits.compiler.elementwise import ELEMENTWISE
from jaxbandits.compiler.expansions import ELEMENTWISE_EXPANSIONS
from jaxbandits.compiler.expansions.loops import scan_parts
from jaxbandits.engine.mistakes import is_users
from jaxbandits.engine.tracing import Traced, called_by

Overflows = dict[str, Any]  # an error's message, and whether it applies

_MAY_WRAP = frozenset(
    {"add", "sub", "mul", "integer_pow", "square", "shift_left", "convert_element_type"}
    | {"reduce_sum", "reduce_prod", "cumsum", "cumprod", "dot_general", "scatter-add"}
)
_AT_EACH_PLACE = ELEMENTWISE | ELEMENTWISE_EXPANSIONS
_KEPT_WHOLE = "custom_jvp_call", "custom_vjp_call", "remat2"  # for the sake of their derivatives
_JAX, _NONE = str(Path(jax.__file__).parent), np.int32(0)
_ADVICE = "Compute in floats, as in (1.0 * t)**2, or in unsigned integers if it is meant to wrap"


class Guarded(Traced):
    """Of a function that returns a tuple, to which it adds the `Overflows`."""

    def __init__(self, function: Callable[..., tuple], *inputs: PyTree) -> None:
        super().__init__(function, *inputs)
        jaxpr, structure, marker = self.jaxpr, jax.tree.structure(self.outputs), _Marker()

        def guarded(*arguments: PyTree) -> tuple:
            outputs, mark = marker.whole(jaxpr, jax.tree.leaves(arguments), _NONE)
            flags = {message: mark == number for message, number in marker.lines.items()}
            return *jax.tree.unflatten(structure, outputs), flags

        if any(map(_holds_risk, jaxpr.eqns)):
            super().__init__(guarded, *inputs)
            self.as_written = jaxpr
        else:
            self.outputs = *self.outputs, {}


def refuse(overflows: Overflows) -> None:
    for message, happened in overflows.items():
        if np.any(happened):
            raise OverflowError(message)


class _Value(NamedTuple):
    array: Any
    mark: Array | None = None  # a line's number, or 0: one for each element, or one for all


class _Marker:
    """Traces a jaxpr again with its marks. `lines` numbers the messages, from 1."""

    def __init__(self) -> None:
        self.lines: dict[str, np.int32] = {}

    def whole(self, jaxpr: ClosedJaxpr, arrays: Sequence, mark: Any) -> tuple[list, Any]:
        """Its outputs, and the mark so far, or else one that any of them bears."""
        outputs = self._block(jaxpr, [*map(_Value, arrays)], None)
        return [x.array for x in outputs], _first([mark, *(x.mark for x in outputs)], ())

    def _block(self, closed: Any, inputs: list[_Value], call: JaxprEqn | None) -> list[_Value]:
        """Inside a function of JAX's, `call` is the user's call of it."""
        jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        values = [*map(_Value, constants), *inputs]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], values, strict=True))

        def read(atom: Any) -> _Value:
            return _Value(atom.val) if isinstance(atom, Literal) else known[atom]

        for equation in jaxpr.eqns:
            with source_info_util.user_context((call or equation).source_info.traceback):
                outputs = self._apply(equation, [*map(read, equation.invars)], call)
            known.update(zip(equation.outvars, outputs, strict=True))
        return [*map(read, jaxpr.outvars)]

    def _apply(self, equation: JaxprEqn, inputs: list[_Value], call: JaxprEqn | None) -> list:
        name, arrays = equation.primitive.name, [x.array for x in inputs]
        marks, is_risky = [x.mark for x in inputs], _holds_risk(equation, call)
        if name == "jit" and (is_risky or any(x is not None for x in marks)):
            return self._block(equation.params["jaxpr"], inputs, call or _as_call(equation))
        if is_risky and name in ("cond", "while", "scan"):
            outputs, mark = getattr(self, f"_{name}")(arrays, equation.params)
            return [_Value(x, _first([*marks, mark], ())) for x in outputs]
        outputs = _bound(equation, arrays)
        shape = outputs[0].shape if name in _AT_EACH_PLACE else ()
        if name == "select_n" and any(x is not None for x in marks[1:]):
            cases = (jnp.broadcast_to(_first([_NONE, x], shape), shape) for x in marks[1:])
            marks[1:] = [lax.select_n(arrays[0], *cases)]
        elif is_risky and name in _MAY_WRAP:
            number = self._number(_line_of(call or equation), outputs[0].dtype)
            marks.append(jnp.where(_wraps(equation, arrays, outputs[0]), number, _NONE))
        elif is_risky and name in _KEPT_WHOLE:
            [inner] = called_by(equation)
            marks += [x.mark for x in self._block(inner, [*map(_Value, arrays)], call)]
        return [_Value(x, _first(marks, shape)) for x in outputs]

    def _number(self, line: str | None, dtype: np.dtype) -> np.int32:
        message = f"{line} makes an integer too large for {dtype}, which wraps around. {_ADVICE}"
        return self.lines.setdefault(message, np.int32(len(self.lines) + 1))

    def _cond(self, arrays: list, params: dict) -> tuple[list, Array]:
        branches = [functools.partial(self.whole, x, mark=_NONE) for x in params["branches"]]
        return lax.switch(arrays[0], branches, arrays[1:])

    def _scan(self, arrays: list, params: dict) -> tuple[list, Array]:
        constants, first, xs = scan_parts(arrays, params)

        def step(carry: tuple, rows: list) -> tuple[tuple, list]:
            outputs, mark = self.whole(params["jaxpr"], [*constants, *carry[0], *rows], carry[1])
            return (outputs[: len(first)], mark), outputs[len(first) :]

        start: tuple = first, _NONE
        (last, mark), ys = lax.scan(step, start, xs, params["length"], params["reverse"])
        return [*last, *ys], mark

    def _while(self, arrays: list, params: dict) -> tuple[list, Array]:
        split, first = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

        def tested(carry: list, mark: Any) -> tuple:
            [goes_on], mark = self.whole(params["cond_jaxpr"], arrays[:split] + carry, mark)
            return goes_on, carry, mark

        def step(state: tuple) -> tuple:
            goes_on, carry, mark = state
            new, mark = self.whole(params["body_jaxpr"], arrays[split:first] + carry, mark)
            if goes_on.ndim:  # under a user's `vmap`, each element stops alone
                flags = (lax.broadcast_in_dim(goes_on, x.shape, range(goes_on.ndim)) for x in new)
                new = [*map(lax.select, flags, new, carry)]
            return tested(new, mark)

        start = tested(arrays[first:], _NONE)
        return lax.while_loop(lambda state: jnp.any(state[0]), step, start)[1:]


def _bound(equation: JaxprEqn, arrays: Sequence, **changes: object) -> list:
    params = equation.primitive.get_bind_params(equation.params | changes)
    functions, params = params if isinstance(params, tuple) else ((), params)  # in JAX 0.8
    with equation.ctx.manager:
        outputs = equation.primitive.bind(*functions, *arrays, **params)
    return outputs if equation.primitive.multiple_results else [outputs]


def _wraps(equation: JaxprEqn, arrays: Sequence, output: Array) -> Array:
    """Wrapping moves a number by 2^bits or more, and rounding by far less than half of that."""
    floats, params = [jnp.asarray(x).astype(float) for x in arrays], equation.params
    match equation.primitive.name:
        case "convert_element_type":
            true = floats[0]
        case "shift_left":
            true = jnp.where(floats[0] == 0, 0, floats[0] * jnp.exp2(floats[1]))
        case "scatter-add":
            places = arrays[1], floats[2], params["dimension_numbers"]
            true = lax.scatter_add(floats[0], *places, mode=params["mode"])
        case _:
            untyped = dict.fromkeys(params.keys() & {"preferred_element_type", "out_dtype"})
            [true] = _bound(equation, floats, **untyped)
    return jnp.abs(true - output.astype(float)) > 2.0 ** (8 * output.dtype.itemsize - 1)


def _first(marks: Iterable, shape: tuple[int, ...]) -> Any:
    """The first that is not 0: for each element where a mark has that shape, or else for all."""
    distinct = {id(x): x for x in marks if x is not None}.values()
    fitting = [x if x.shape in (shape, ()) else jnp.max(x, initial=0) for x in distinct]
    return functools.reduce(lambda a, b: jnp.where(a > 0, a, b), fitting) if fitting else None


def _holds_risk(equation: JaxprEqn, call: JaxprEqn | None = None) -> bool:
    """Whether it, or anything inside it, is a user's operation that could wrap."""
    if equation.primitive.name in _MAY_WRAP:
        return _could_wrap(equation) and _line_of(call or equation) is not None
    call = call or _as_call(equation)
    return any(_holds_risk(x, call) for inner in called_by(equation) for x in inner.eqns)


def _could_wrap(equation: JaxprEqn) -> bool:
    before, after = equation.invars[0].aval.dtype, equation.outvars[0].aval.dtype  # type: ignore[attr-defined]
    if not jnp.issubdtype(after, jnp.signedinteger):
        return False
    if (name := equation.primitive.name) == "convert_element_type":
        return before.kind == "i" and before.itemsize > after.itemsize
    # There are too few rounds to reach 2^31 by counting in ones.
    terms = {"shift_left": [], "scatter-add": equation.invars[2:]}.get(name, equation.invars)
    by_one = any(isinstance(x, Literal) and np.all(abs(x.val) <= 1) for x in terms)
    return not (by_one and after.itemsize >= 4)


def _as_call(equation: JaxprEqn) -> JaxprEqn | None:
    """JAX keeps the traces of its own functions, whose equations so name their first caller."""
    is_jit = equation.primitive.name == "jit"
    source = equation.params["jaxpr"].jaxpr.debug_info.func_filename if is_jit else None
    return equation if source and source.startswith(_JAX) else None


def _line_of(equation: JaxprEqn) -> str | None:
    """None for this package's own code, and for JAX's work on an index or on random bits."""
    is_update = equation.primitive.name == "scatter-add"
    for frame in getattr(equation.source_info.traceback, "frames", ()):
        if not frame.file_name.startswith(_JAX):
            place = f"{frame.function_name} ({Path(frame.file_name).name}, line {frame.line_num})"
            return place if is_users(frame.file_name) else None
        if not is_update and re.search("index|slicing|random", frame.file_name[len(_JAX) :]):
            break
    return None
