"""Logs: their rows matched, ordered by date and standardised, and the checks that need no model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.stats

from jaxbandits.core.labels import axes_of, labels_of, order_for
from jaxbandits.fitting.armax import Signals
from jaxbandits.fitting.dates import chronological
from jaxbandits.io.layout import TOTAL, sums_up

_MAX_GROUPS = 100
_MAX_ROWS = 10**6
_MAX_COLUMNS = 100
_UNVARIED = 2e-3  # of the spread of a channel: rounding in a fixed total stays below this
_OFF_THE_SPAN = 0.02
_REACTION_LEVEL = 0.005
_REACTION_LAGS = 2


class AlignedTables(NamedTuple):
    """Tables whose rows agree. They run group by group, and within a group from the oldest."""

    tables: dict[str, pd.DataFrame]
    groups: np.ndarray  # each row's, numbered from 0


def align(given: dict[str, object], groups: object) -> AlignedTables:
    """`given` has "actions", and then the other arguments that have a row for each round."""
    tables = {name: _as_table(name, value) for name, value in given.items() if value is not None}
    if isinstance(groups, str | int):
        groups, tables["actions"] = _pop_groups(groups, tables["actions"])
    tables |= {} if groups is None else {"groups": _as_table("groups", groups)}
    given = given | {"groups": groups}
    index = labels_of(*(x for name, x in tables.items() if axes_of(given[name])), axis=0)
    index = tables["actions"].index if index is None else index
    for name, table in tables.items():
        if len(table) != len(tables["actions"]):
            rows = len(tables["actions"])
            raise ValueError(f"{name} has {len(table):,} rows, but actions has {rows:,}")
        order = order_for(name, labels_of(given[name], axis=0), index)
        tables[name] = (table if order is None else table.iloc[order]).set_axis(index)
    _refuse_a_total(pd.concat([tables["actions"], tables["rewards"]], axis=1))
    codes = _number_groups(tables.pop("groups", pd.DataFrame(0, index, [0])))
    order = chronological(index, codes)
    return AlignedTables({name: x.iloc[order] for name, x in tables.items()}, codes[order])


def _as_table(name: str, value: object) -> pd.DataFrame:
    if np.ndim(value) not in (1, 2) and not isinstance(value, dict):  # type: ignore[arg-type]
        raise TypeError(f"{name} must be a table or an array, with a row for each round")
    labels = axes_of(value) if isinstance(value, np.ndarray) else []  # as a study's files have
    return pd.DataFrame(
        value.to_numpy() if isinstance(value, pd.Index) else value, *labels
    ).infer_objects()


def _pop_groups(name: object, actions: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    if name in actions.columns:
        return actions[name].to_numpy(), actions.drop(columns=name)
    if name in actions.index.names:
        return actions.index.get_level_values(name).to_numpy(), actions
    known = [*actions.columns, *filter(None, actions.index.names)]
    raise ValueError(f"groups must have a row for each round, or be one of {known}; got {name!r}")


def _number_groups(groups: pd.DataFrame) -> np.ndarray:
    codes, names = pd.factorize(groups.iloc[:, 0])
    if groups.shape[1] != 1 or (codes < 0).any() or len(names) > _MAX_GROUPS:
        raise ValueError(f"groups must be one column of up to {_MAX_GROUPS} names, none missing")
    return codes


def _refuse_a_total(table: pd.DataFrame) -> None:
    last = np.atleast_1d(table.index[-1:].tolist()).ravel()
    if any(TOTAL.fullmatch(str(x)) for x in last) or sums_up(table):
        raise ValueError(
            f"the last row, {table.index[-1]!r}, sums up the others and is no round: leave it out"
        )


@dataclass(frozen=True)
class Logs:
    """`signals.actions` is `(actions - centre) @ mixing`: the directions in which they varied.

    `unseen` has a column for each direction along which h can move and change no prediction.
    """

    channels: list[str]
    actions: np.ndarray
    centre: np.ndarray
    mixing: np.ndarray
    unseen: np.ndarray
    reward_scale: float
    signals: Signals

    @classmethod
    def of(cls, rows: AlignedTables, baseline: bool) -> "Logs":
        table = _numeric("actions", rows.tables["actions"])
        u, y = table.to_numpy(), _numeric("rewards", rows.tables["rewards"]).to_numpy()
        if y.shape[1] != 1 or np.ptp(y) == 0:
            raise ValueError("rewards must be one column, and must vary")
        members = np.eye(rows.groups.max() + 1)[rows.groups]
        z = members if baseline else members[:, :0]
        if "covariates" in rows.tables:
            covariates = _numeric("covariates", rows.tables["covariates"], text=True)
            z = np.hstack([z, covariates.to_numpy()])
        z = _span(z / _rms(z), 1e-9)[0] * len(u) ** 0.5

        centre = u.mean(axis=0) * baseline
        varies = np.ptp(u, axis=0) > 1e-12 * _rms(u)
        units = np.where(varies, _rms(u - centre), _rms(u))
        scaled = (u - centre) / units
        _, seen, unseen = _span(scaled - z @ (z.T @ scaled) / len(u), _UNVARIED)
        if not seen.size:
            raise ValueError("actions never vary, beyond what the baseline and covariates explain")
        mixing, unseen = seen / units[:, None], np.linalg.qr(unseen / units[:, None])[0]
        y = y[:, 0] - z @ (z.T @ y[:, 0]) / len(u)  # remove what the covariates explain
        scale = float(_rms(y))
        ages: Any = np.arange(len(u)) - np.searchsorted(rows.groups, rows.groups)
        signals = Signals(y / scale, (u - centre) @ mixing, z, ages, members * (ages == 0)[:, None])
        return cls(list(map(str, table.columns)), u, centre, mixing, unseen, scale, signals)

    def in_original_units(self, effects: np.ndarray) -> np.ndarray:
        """Rows of effects by channel, with no part along the unseen directions."""
        effects = self.reward_scale * effects @ self.mixing.T
        return effects - effects @ self.unseen @ self.unseen.T

    def training_rows(self) -> np.ndarray:
        """A mask of the first three quarters of each group."""
        ages = np.asarray(self.signals.ages)
        sizes = np.diff(np.flatnonzero(ages == 0), append=len(ages))
        return ages < np.repeat(sizes - sizes // 4, sizes)

    def identifies(self, contrasts: np.ndarray, size: float = 0.0) -> np.ndarray:
        """For each row c, whether the logs say anything of <c, h>."""
        sizes = np.maximum(np.linalg.norm(contrasts, axis=1), size)
        return np.linalg.norm(contrasts @ self.unseen, axis=1) <= _OFF_THE_SPAN * sizes

    def remoteness(self, action: np.ndarray) -> float:
        """The action's Mahalanobis distance from the logged ones, relative to their farthest."""
        points = (np.vstack([action, self.actions]) - self.actions.mean(axis=0)) @ self.mixing
        distances = np.linalg.norm(points @ np.linalg.pinv(points[1:]), axis=1)
        return float(distances[0] / distances[1:].max())

    def reacted(self) -> bool:
        """Granger's test: whether past rewards predict the actions better than past actions do."""
        y, u, z, ages, _ = map(np.asarray, self.signals)
        lags = range(1, _REACTION_LAGS + 1)
        without = np.hstack([z, *(np.roll(u, lag, axis=0) for lag in lags)])
        whole = np.column_stack([without, *(np.roll(y, lag) for lag in lags)])
        has_past = ages >= lags[-1]
        less, more = (
            np.square(u[has_past] - x @ np.linalg.lstsq(x, u[has_past])[0]).sum(axis=0)
            for x in (without[has_past], whole[has_past])
        )
        dof = has_past.sum() - whole.shape[1]
        gain = (less - more) / len(lags) / (more / max(dof, 1) + 1e-12)
        return bool(scipy.stats.f.sf(gain.max(), len(lags), dof) < _REACTION_LEVEL / u.shape[1])


def _numeric(name: str, frame: pd.DataFrame, text: bool = False) -> pd.DataFrame:
    frame = frame.copy()
    for column, cells in frame.items():
        if name == "actions" and cells.dtype.kind == "M":
            raise ValueError(f"actions has dates in column {column!r}: make it the index")
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        is_text = text and np.isnan(numbers).all()
        bad = cells.isna().to_numpy() if is_text else ~np.isfinite(numbers)
        if bad.any():
            raise ValueError(
                f"{name} must hold a number for every round, but row {frame.index[bad.argmax()]} "
                f"of column {column!r} has {cells.iloc[bad.argmax()]!r}"
            )
        if not is_text and not isinstance(cells.dtype, pd.CategoricalDtype):
            frame[column] = numbers
    frame = pd.get_dummies(frame) if text else frame
    if not 0 < len(frame) <= _MAX_ROWS or not 0 < frame.shape[1] <= _MAX_COLUMNS:
        raise ValueError(
            f"{name} must have 1 to {_MAX_ROWS:,} rows and 1 to {_MAX_COLUMNS} columns, counting "
            f"one for each value of a text column; got shape {frame.shape}"
        )
    return frame.astype(float)


def _rms(columns: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(np.square(columns).mean(axis=0))
    return np.where(sizes > 0, sizes, 1)


def _span(columns: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal bases of the column space, the row space and the null space."""
    left, values, right = np.linalg.svd(columns, full_matrices=False)
    rank = int((values > tolerance * len(columns) ** 0.5).sum())
    return left[:, :rank], right[:rank].T, right[rank:].T
