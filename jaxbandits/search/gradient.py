"""Gradient ascent through whole runs, for a policy whose action depends smoothly on the past."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core import Policy
from jaxbandits.engine.play.keys import Stream, run_key, stream_key
from jaxbandits.engine.rollout import rollout
from jaxbandits.engine.tracing import depends_on_input
from jaxbandits.search.trials import Trials

_MOST_BYTES = 2**27  # of states, since a gradient keeps every round's
_STEPS, _FEWEST_STEPS, _RATE = 150, 20, 0.1
_RUNS_IF_NOISY = 4


def ascend(
    trials: Trials, policy: Policy, starts: np.ndarray, runs: int, sign: int
) -> np.ndarray | None:
    """Where Adam takes each start, within `runs` runs in all; or None if it has no gradient.

    It climbs the variable at the round where the bound was closest, and takes the bound as fixed.
    So it only proposes: its points are then scored like any others.
    """
    population, space = trials.population, trials.space
    signature, variable = population.program.code.signature, trials.objective.variable
    held = len(starts) * _RUNS_IF_NOISY * population.horizon * sum(population.program.footprint[:2])
    fewest_runs = len(starts) * _RUNS_IF_NOISY * (_FEWEST_STEPS + 1)
    is_affordable = held <= _MOST_BYTES and runs >= fewest_runs
    if signature.jumps or variable in dict(signature.probes) or not is_affordable:
        return None

    def outputs(unit: Array, run: Array) -> dict[str, Array]:
        scaled = space.start + unit * space.width
        point = jnp.where(space.is_log, jnp.exp(scaled * space.is_log), scaled)
        key = run_key(population.seed, run)
        env = trials.instances.as_played(point, stream_key(key, Stream.INSTANCE))
        return rollout(env, policy, key, population.horizon, trace=signature.trace)

    def loss(unit: Array, t: Array, numbers: Array) -> Array:
        return -sign * jax.vmap(lambda run: outputs(unit, run)[variable][t - 1])(numbers).mean()

    points = jnp.asarray(starts)
    try:
        if not _action_is_smooth(lambda unit: outputs(unit, jnp.uint32(0)), points[0]):
            return None
        slopes = jax.vmap(jax.grad(loss), (0, 0, None))
        jax.eval_shape(slopes, points, np.ones(len(starts), int), np.zeros(1, np.uint32))
    except (ValueError, NotImplementedError):  # as JAX refuses to go back through a while loop
        return None

    import optax

    adam = optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS, alpha=0.05))

    @jax.jit
    def step(points: Array, state: optax.OptState, *rest: Array) -> tuple:
        updates, state = adam.update(
            jnp.nan_to_num(slopes(points, *rest), posinf=0, neginf=0), state
        )
        return jnp.clip(points + updates, 0, 1), state

    scores = trials.score(space.values(starts), _RUNS_IF_NOISY)
    each, state = _RUNS_IF_NOISY if scores.is_noisy.any() else 1, adam.init(points)
    for _ in range(min(_STEPS, (runs // len(starts) - _RUNS_IF_NOISY) // each)):
        numbers = np.array(trials.fresh_runs(each), np.uint32)
        points, state = step(points, state, population.rounds[scores.column], numbers)
        trials.count(len(starts) * each)
    return np.asarray(points, float)


def _action_is_smooth(outputs: Callable[[Array], dict[str, Array]], point: Array) -> bool:
    """An argmax has no slope, and a gradient that ignores the policy's answer points nowhere."""
    if "arm" in jax.eval_shape(outputs, point):
        return False

    def change(direction: Array) -> Array:
        return jax.jvp(lambda unit: outputs(unit)["action"], (point,), (direction,))[1]

    return depends_on_input(change, point)
