"""Finding where a run first went wrong, by playing it again alone and bisecting over its rounds."""

import jax
import numpy as np
from jaxtyping import PyTree

from jaxbandits.actions.membership import is_playable
from jaxbandits.core import Action
from jaxbandits.core.checks import is_built_in
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.execute.compiled import compiled_for
from jaxbandits.engine.execute.plan import Segment, Tile
from jaxbandits.engine.execute.tiles import play
from jaxbandits.engine.play import jumping, stepping
from jaxbandits.engine.play.code import code_for
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.sweep.cells import Cell

_ACTION, _REWARD = "the policy's action", "the environment's reward"
_REGRET, _STRAYED = "the environment's regret", "an action outside the set"


class IllegalAction(ValueError, TypeError):
    """`check_conformance` reports each broken rule as a TypeError."""


def failure_of(
    tile: Tile, cell: Cell, run: int, by: int, seed: int, context: Context
) -> ArithmeticError | IllegalAction:
    """The error for a run that was found broken at round `by`."""
    replay = _FaultFinder(tile, cell, run, seed, context)
    # A policy may start with a NaN for what it has yet to learn, so such a value is blamed last.
    unlearnt = {fault for fault in replay.faults_at(1) if "'s state" in fault}
    found = replay.faults_at(by)
    faults = found.keys() - unlearnt or set(found)
    if not faults:
        return FloatingPointError(f"{cell.name}: run {run} gave a NaN by round {by:,}")
    clean, broken = 0, by
    while broken - clean > 1:
        middle = (clean + broken) // 2
        if faults & (now := replay.faults_at(middle)).keys():
            broken, found = middle, now
        else:
            clean = middle
            replay.resume_from_last()
    what = next(x for x in found if x in faults or x in (_ACTION, _STRAYED, _REWARD))
    where = f"{cell.name}: in round {broken:,} of run {run}"
    if what == _STRAYED:
        shown = np.array2string(found[what], threshold=12, precision=6, separator=", ")
        return IllegalAction(
            f"{where}, select gave {shown}, which lies outside the actions that are available: "
            "take it from actions.argmax, actions.optimistic or actions.nearest"
        )
    state = "a NaN" if np.isnan(found[what]).any() else "infinite"
    return FloatingPointError(f"{where}, {what} is {state}. {_advice(cell, what, context)}")


class _FaultFinder:
    def __init__(self, tile: Tile, cell: Cell, run: int, seed: int, context: Context) -> None:
        signature = tile.program.code.signature
        metrics = tile.program.code.outputs.keys() - set(signature.trace)
        trace = tuple(sorted({*signature.trace, "action", "reward"} - metrics))
        self._program = Program.of(code_for(signature._replace(trace=trace)), cell.drawn)
        alone = Tile(
            self._program, tile.layout._replace(width=1), [Segment(cell, range(run, run + 1))]
        )
        self._job = self._last = alone.job(seed, np.zeros(0))
        self._compiled, self._cell = compiled_for(self._program, alone.layout, context), cell

    def faults_at(self, t: int) -> dict[str, np.ndarray]:
        """What is wrong after round t, in the order in which a round computes it."""
        chunk = play(self._job._replace(rounds=np.array([t])), self._compiled, until=t)
        self._last = self._job._replace(done=t, state=chunk.state)
        if chunk.done < t:  # the regret broke earlier, and `play` stopped there
            return self.faults_at(chunk.done)
        outputs = {name: x[-1, 0] for name, x in chunk.kept.items()}
        structure = jax.tree.structure(self._program.code.start.outputs[0])
        state = jax.tree.unflatten(structure, chunk.state or [])
        state, has_strayed = self._unpacked(state, t)
        trace, regret = self._program.code.signature.trace, outputs.pop("regret")
        action, reward = (
            outputs.pop(x) if x in trace else np.zeros(0) for x in ("action", "reward")
        )
        faults = {_ACTION: action} if np.isnan(action).any() else {}
        faults |= {_STRAYED: action} if has_strayed else {}
        faults |= {} if np.isfinite(reward).all() else {_REWARD: reward}
        faults |= {} if np.isfinite(regret) else {_REGRET: regret}
        for owner, tree in ("environment", state.env), ("policy", state.policy):
            for path, x in jax.tree.leaves_with_path(tree):
                if x.dtype.kind == "f" and np.isnan(x).any():
                    faults[f"the {owner}'s state{jax.tree_util.keystr(path)}"] = x
        probes = dict(self._program.code.signature.probes)
        return faults | {
            f"the {'probe' if name in probes else 'metric'} {name!r}": x
            for name, x in outputs.items()
            if np.isnan(x).any()
        }

    def _unpacked(self, state: PyTree, t: int) -> tuple[stepping.State, bool]:
        """The state after the last whole round, and whether an illegal action was played by t."""
        if not isinstance(state, jumping.State):
            return state, bool(np.any(state.strayed))
        if state.run.strayed is None or np.any(state.run.strayed) or np.all(state.done == t):
            return state.run, bool(np.any(state.run.strayed))
        # Round t lies inside a hold, whose action joins the state's record only when it ends.
        pairs = zip(self._job.parameters, self._program.varies, strict=True)
        env, _ = self._program.code.signature.static.combined([x[0] if v else x for x, v in pairs])
        vector = state.action.vector.reshape(-1)
        action = Action(vector, jax.tree.map(lambda x: x.reshape(()), state.action.index))
        return state.run, not is_playable(env.problem(t).actions, action)

    def resume_from_last(self) -> None:
        self._job = self._last


def _advice(cell: Cell, what: str, context: Context) -> str:
    may_be_offered = what == _ACTION and cell.env.actions_change
    if cell.env.nan_cause and ("environment" in what or may_be_offered):
        return f"Perhaps {cell.env.nan_cause}"
    if "policy" in what and ("matrix" in what or "estimate" in what or is_built_in(cell.policy)):
        precision = ", or use dtype='float64'" if context.dtype == "float32" else ""
        return (
            "A number may have overflowed, or a ridge state lost its precision: rescale the "
            f"actions and rewards to about 1, raise reg{precision}"
        )
    arithmetic = "0 / 0, inf - inf, or the root or logarithm of a negative number"
    return f"Look for {'a row out of range, a score that is NaN, ' * (what == _ACTION)}{arithmetic}"
