"""Finding where a run first went wrong, by playing it again alone and bisecting over its rounds."""

import jax
import numpy as np

from jaxbandits.actions.membership import is_playable
from jaxbandits.core import Identifying
from jaxbandits.core.checks import is_built_in
from jaxbandits.engine.batching import one_run, with_rows
from jaxbandits.engine.context import Context
from jaxbandits.engine.dispatch import Task
from jaxbandits.engine.play import jumping
from jaxbandits.engine.play.program import code_for
from jaxbandits.engine.runs import Runs
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.workers import Stretch

_ACTION, _REWARD = "the policy's action", "the environment's reward"
_REGRET, _ILLEGAL = "the environment's regret", "an action outside the set"
_ANSWER = "the metric 'simple_regret'"

Faults = dict[str, np.ndarray]  # what is wrong and its value, in the order that a round finds them


class IllegalAction(ValueError, TypeError):
    """`check_conformance` reports each broken rule as a TypeError."""


def failure_of(task: Task, stretch: Stretch, context: Context) -> ArithmeticError | IllegalAction:
    """The error for the first run of a batch that was found broken."""
    cell, run = next(
        (cell, runs[stretch.broken[rows].argmax()])
        for (cell, runs), rows in with_rows(task.place)
        if stretch.broken[rows].any()
    )
    code, backend, *_ = task.batch.program
    metrics = code.outputs.keys() - set(code.signature.trace)
    trace = tuple(sorted({*code.signature.trace, "action", "reward"} - metrics))
    code = code_for(code.signature._replace(trace=trace))
    clean = Runs(one_run(code, backend.on_host, cell, run, task.batch.seed), context)

    # A policy may start with a NaN for what it has yet to learn, so such a value is blamed last.
    unlearnt = {fault for fault in _faults_at(clean.take([0]), 1) if "'s state" in fault}
    broken, found = stretch.done, _faults_at(clean.take([0]), stretch.done)
    faults = found.keys() - unlearnt or set(found)
    if not faults:
        return FloatingPointError(f"{cell.name}: run {run} gave a NaN by round {broken:,}")
    while broken - clean.done > 1:
        middle, trial = (clean.done + broken) // 2, clean.take([0])
        if faults & (now := _faults_at(trial, middle)).keys():
            broken, found = middle, now
        else:
            clean = trial

    what = next(x for x in found if x in faults or x in (_ACTION, _ILLEGAL, _REWARD))
    where = f"{cell.name}: in round {broken:,} of run {run}"
    if what == _ILLEGAL:
        shown = np.array2string(found[what], threshold=12, precision=6, separator=", ")
        return IllegalAction(
            f"{where}, select gave {shown}, which lies outside the actions that are available: "
            "take it from actions.argmax, actions.optimistic or actions.nearest"
        )
    state = "a NaN" if np.isnan(found[what]).any() else "infinite"
    return FloatingPointError(f"{where}, {what} is {state}. {_advice(cell, what, context)}")


def _faults_at(run: Runs, t: int) -> Faults:
    """Play a single run on to round t, and see what is wrong after it."""
    signature = run.batch.program.code.signature
    outputs = {name: x[0, 0] for name, x in run.advance(t, [t]).items()}
    state, regret = run.state(0), outputs.pop("regret")
    action, reward = (
        outputs.pop(name) if name in signature.trace else np.zeros(0)
        for name in ("action", "reward")
    )
    whole = state.run if isinstance(state, jumping.State) else state  # after the last whole round
    is_illegal = whole.played_illegal
    if is_illegal is not None and whole is not state and state.done < t:
        # Round t lies inside a hold, whose action joins the state's record only when it ends.
        pairs = zip(run.batch.parameters, run.batch.program.varies, strict=True)
        env, _ = signature.static.combined([x[0] if varies else x for x, varies in pairs])
        is_illegal = is_illegal or not is_playable(env.problem(t).actions, state.action)

    faults = {_ACTION: action} if np.isnan(action).any() else {}
    faults |= {_ILLEGAL: action} if is_illegal else {}
    faults |= {} if np.isfinite(reward).all() else {_REWARD: reward}
    faults |= {} if np.isfinite(regret) else {_REGRET: regret}
    for owner, tree in ("environment", whole.env), ("policy", whole.policy):
        for path, x in jax.tree.leaves_with_path(tree):
            if isinstance(x, np.ndarray) and x.dtype.kind == "f" and np.isnan(x).any():
                faults[f"the {owner}'s state{jax.tree_util.keystr(path)}"] = x
    probes = dict(signature.probes)
    return faults | {
        f"the {'probe' if name in probes else 'metric'} {name!r}": x
        for name, x in outputs.items()
        if np.isnan(x).any()
    }


def _advice(cell: Cell, what: str, context: Context) -> str:
    may_be_offered = what == _ACTION and cell.env.actions_change
    if cell.env.nan_cause and ("environment" in what or may_be_offered):
        return f"Perhaps {cell.env.nan_cause}"
    if what == _ANSWER and isinstance(cell.policy, Identifying) and not is_built_in(cell.policy):
        return "From round 1 on, recommend must give one of the actions that are available"
    if "policy" in what and ("matrix" in what or "estimate" in what or is_built_in(cell.policy)):
        precision = ", or use dtype='float64'" if context.dtype == "float32" else ""
        return (
            "A number may have overflowed, or a ridge state lost its precision: rescale the "
            f"actions and rewards to about 1, raise reg{precision}"
        )
    arithmetic = "0 / 0, inf - inf, or the root or logarithm of a negative number"
    return f"Look for {'a row out of range, a score that is NaN, ' * (what == _ACTION)}{arithmetic}"
