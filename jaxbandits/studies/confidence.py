"""A picture for teaching: the confidence ellipse, the truth and the actions, as rounds pass."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core import Environment, Policy
from jaxbandits.core.annotations import Key, Round
from jaxbandits.core.checks import as_integer
from jaxbandits.engine.context import Context
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.play.stepping import State
from jaxbandits.engine.rollout import each_round
from jaxbandits.engine.tracing import jitted, on_device

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_ROUNDS = 10**6
_MAX_PANELS = 12
_ANGLES = np.linspace(0, 2 * np.pi, 64)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def plot_confidence(
    env: Environment,
    policy: Policy,
    rounds: Iterable[int] = (1, 10, 100, 1000),
    seed: int = 0,
    *,
    ax: "Sequence[Axes] | None" = None,
) -> "Figure":
    """A figure of run 0 of a UCB policy in two dimensions, with a panel for each round.

    `ax` holds axes to draw on, one for each round; by default those of a new figure.
    """
    from jaxbandits.results.plots.style import (
        given_axes,
        hues,
        legend_of_figure,
        legend_under,
        new_figure,
    )

    shown = sorted(as_integer("each of rounds", t, 1, _MAX_ROUNDS) for t in rounds)
    as_integer("the number of rounds", len(shown), 1, _MAX_PANELS)
    with Context.of("float64").entered():
        if (dim := env.problem(shown[-1]).actions.dim) != 2:
            raise ValueError(f"env must have two dimensions to be drawn, got {dim}")
        history = jax.device_get(_history(env, policy, run_key(seed, 0), shown[-1]))
    if not all(np.isfinite(x).all() for x in history):
        raise FloatingPointError("the run gave a NaN or an infinity: rescale the actions")
    estimates, shapes, truths, actions, outline = history
    figure = new_figure(0.48 * len(shown) + 0.1, 0.85) if ax is None else None
    axes = given_axes(
        figure.subplots(1, len(shown), sharey=True) if figure else ax, len(shown), "round"
    )
    reach, colours = 2 * max(np.abs(outline).max(), np.abs(truths).max()), [*hues()] * 3
    for panel, t in zip(axes, shown, strict=True):
        ellipse = estimates[t - 1] + _CIRCLE @ np.linalg.cholesky(shapes[t - 1]).T
        played, counts = np.unique(actions[:t].round(2), axis=0, return_counts=True)
        panel.fill(*ellipse.T, color=colours[0], alpha=0.25, lw=0, label="confidence set")
        panel.plot(*estimates[t - 1], "+", color=colours[0], label="estimate")
        panel.plot(*truths[t - 1], "*", color=colours[1], ms=11, label="truth", zorder=5)
        panel.plot(*outline[t - 1].T, ".", color="0.45", ms=3, label="extreme actions")
        panel.scatter(
            played[:, 0],
            played[:, 1],
            8 + 200 * counts / t,
            color=colours[2],
            alpha=0.5,
            label="played, by share",
        )
        panel.plot(
            *np.transpose([[0, 0], actions[t - 1]]), color="0.3", label="this round's action"
        )
        panel.set(title=f"round {t:,}", aspect="equal", xlim=(-reach, reach), ylim=(-reach, reach))
    handles, _ = axes[0].get_legend_handles_labels()
    if figure:
        legend_of_figure(figure, handles, "")
    else:
        legend_under(axes[0], handles)
    return axes[0].get_figure(root=True)  # type: ignore[return-value]


@jitted
def _history(env: Environment, policy: Policy, key: Key, horizon: int) -> tuple:
    env, policy = on_device((env, policy))

    def look(t: Round, state: State, _: State, outcome: dict) -> tuple:
        ridge, radius = policy.confidence(state.policy, t)
        outline = jax.vmap(env.offer(state.env, t).argmax)(jnp.asarray(_CIRCLE)).vector
        shape = (radius**2 + 1e-12) * ridge.inverse
        return ridge.estimate, shape, env.parameter(state.env, t), outcome["action"], outline

    return each_round(env, policy, key, horizon, (), look)[0]
