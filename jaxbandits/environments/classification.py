"""A labelled table as a contextual bandit."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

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
from jaxbandits.core.labels import labels_of, order_for
from jaxbandits.environments.gaps import named_gaps

if TYPE_CHECKING:
    import pandas as pd

_MAX_DIM = 4096
_MAX_LEVELS = 256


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
        kept = None if components is None else as_integer("components", components, 1, _MAX_DIM)
        self.features, self.labels, self.classes = _encode_table(table, label, kept)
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


def _encode_table(
    table: ArrayInput, label: ArrayInput, components: int | None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Each row's features, of norm at most 1, each row's class, and the names of the classes."""
    import pandas as pd

    frame, labels = _split_off_label(table, label)
    codes, classes = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        row = frame.index[codes.argmin()]
        raise ValueError(f"label is missing in row {row}: fill it in, or drop such rows first")
    if not 2 <= len(classes) <= _MAX_LEVELS:
        raise ValueError(f"label must take 2 to {_MAX_LEVELS} values, got {len(classes):,}")

    columns = [
        x for name, column in frame.items() for x in _encode_column(name, column) if np.ptp(x) > 0
    ]
    if not columns:
        raise ValueError("table has no column, besides the label, that varies from row to row")
    features = np.column_stack([(x - x.mean()) / np.ptp(x) for x in columns])
    if components is not None and components < features.shape[1]:
        features = features @ np.linalg.svd(features, full_matrices=False).Vh[:components].T
    intercept = np.sqrt(np.square(features).sum(axis=1).mean())  # the norm of a typical row
    features = np.column_stack([np.full(len(features), intercept), features])
    longest = np.linalg.norm(features, axis=1).max()
    return features / longest, codes, tuple(map(str, classes))


def _split_off_label(table: ArrayInput, label: ArrayInput) -> "tuple[pd.DataFrame, pd.Series]":
    import pandas as pd

    if np.ndim(table) != 2 and not isinstance(table, dict):
        raise TypeError(f"table must be a DataFrame or a 2-d array, got {table!r:.60}")
    frame = pd.DataFrame(table).infer_objects()
    if np.ndim(label):
        if np.shape(label) != (len(frame),):
            raise ValueError(f"label must have shape {(len(frame),)}, got {np.shape(label)}")
        order = order_for("label", labels_of(label), labels_of(table, axis=0))
        return frame, pd.Series(np.asarray(label)[slice(None) if order is None else order])
    if list(frame.columns).count(label) != 1:
        raise ValueError(f"label {label!r} must name one of the columns {list(frame.columns)}")
    return frame.drop(columns=label), frame[label]


def _encode_column(name: Hashable, column: "pd.Series") -> list[np.ndarray]:
    """A missing number becomes the mean, beside a flag. Text becomes a flag for each value."""
    import pandas as pd

    missing = column.isna().to_numpy()
    if missing.all():
        return []
    if not isinstance(column.dtype, pd.CategoricalDtype):
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        bad = ~np.isfinite(values) & ~missing
        if not bad.any():
            return [np.where(missing, values[~missing].mean(), values), missing.astype(float)]
        if 2 * bad.sum() < (~missing).sum() or column.dtype.kind == "f":
            raise ValueError(
                f"table column {name!r} holds numbers, but row {column.index[bad.argmax()]} has "
                f"{column.iloc[bad.argmax()]!r}: correct it, or make the column categorical"
            )
    codes, levels = pd.factorize(column.astype(object).map(str, na_action="ignore"), sort=True)
    if len(levels) > _MAX_LEVELS:
        raise ValueError(
            f"table column {name!r} has {len(levels):,} different texts, and the limit is "
            f"{_MAX_LEVELS}: if it only identifies the rows, drop it"
        )
    return [(codes == code).astype(float) for code in range(-1, len(levels))]
