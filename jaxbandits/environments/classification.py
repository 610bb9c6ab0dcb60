"""A labelled table as a contextual bandit."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.core import Action, Environment, Feedback, Problem
from jaxbandits.core.annotations import ArrayInput, Count, Key, Round
from jaxbandits.core.arrays import Sum
from jaxbandits.core.checks import as_integer
from jaxbandits.environments.gaps import named_gaps

_MAX_DIM = 4096


class ClassificationState(NamedTuple):
    row: Array
    mistakes: Sum


class Classification(Environment):
    """Each round shows a random row of a table. Guessing its label earns 1, and otherwise 0.

    The regret is the number of mistakes. There is an arm for each of the sorted `classes`, with the
    row's features in a block of its own, so the dimension is the classes times the features.

    A numeric column is centred and divided by its range. A missing number becomes the mean, and
    sets a flag. A text column becomes a flag for each value. An intercept is added, and the longest
    row is scaled to norm 1. No linear model is true here: learners are told the noise level 1/2 and
    the norm of the ridge fit to the whole table, and no theorem applies.

    Args:
        table: A DataFrame, or an array of shape (rows, features).
        label: The name of the column to guess, or a label for each row.
        components: If set, only so many principal components are kept, which is much faster.
    """

    features: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self, table: ArrayInput, label: str | ArrayInput, components: int | None = None
    ) -> None:
        from jaxbandits.environments.encoding import encode

        kept = None if components is None else as_integer("components", components, 1, _MAX_DIM)
        self.features, self.labels, self.classes = encode(table, label, kept)
        if (dim := len(self.classes) * self.features.shape[1]) > _MAX_DIM:
            raise ValueError(
                f"table gives a dimension of {dim:,}, the classes times the features, and the "
                f"limit is {_MAX_DIM:,}: set components, or drop columns"
            )

    def problem(self, horizon: Count) -> Problem:
        longest = self._arms(jnp.linalg.norm(self.features, axis=1).argmax())
        theta_norm = jnp.linalg.norm(self.hindsight(horizon))
        return Problem(longest, horizon, "bandit", 0.5, theta_norm, actions_change=True)

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        return {**named_gaps(1.0, 1.0)}

    def hindsight(self, horizon: Count) -> Array:
        """The ridge fit, with reg = 1, to every row's rewards."""
        x, rewards = jnp.asarray(self.features), jax.nn.one_hot(self.labels, len(self.classes))
        return jnp.linalg.solve(x.T @ x + jnp.eye(x.shape[1]), x.T @ rewards).T.ravel()

    def init(self, key: Key) -> ClassificationState:
        return ClassificationState(self.draw(key), Sum.zeros())

    def draw(self, key: Key) -> Array:
        """The index of the row that the next round shows."""
        return jax.random.randint(key, (), 0, len(self.labels), jnp.int32)

    def offer(self, state: ClassificationState, t: Round) -> FiniteSet:
        return self._arms(state.row)

    def step(
        self, state: ClassificationState, action: Action, t: Round, noise: Array
    ) -> tuple[ClassificationState, Feedback]:
        if action.index is None:
            raise TypeError("policy must play one of the arms that Classification offers")
        is_right = action.index == jnp.asarray(self.labels)[state.row]
        reward = jnp.where(action.index < 0, jnp.nan, is_right)
        return ClassificationState(noise, state.mistakes.plus(1 - reward)), Feedback(reward)

    def regret(self, state: ClassificationState) -> Array:
        return state.mistakes.value

    def _arms(self, row: Array) -> FiniteSet:
        features = jnp.asarray(self.features)[row]
        return FiniteSet(jnp.kron(jnp.eye(len(self.classes)), features[None]), fixed=False)
