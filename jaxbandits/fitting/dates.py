"""Putting logs in the order of their dates, and refusing those that skip or repeat a round."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

# The words that name a time, coarsest first.
_UNITS = "year", "quarter", "month", "week", "date", "day", "hour", "time", "period", "round", "t"
_LOOKS_DATED = (
    r"\d{1,4}[-/. ]\w+[-/. ]\d.*|\d{4}[-/ ]?[MQW]\d+|\d{4}[-/]\d+"
    r"|([A-Za-z]{3,}|[QW]\d).*(19|20)\d\d(\D.*)?"
)
_FORMATS = "%y-%m-%d", "%m/%Y", "%b-%y", "%YM%m", "%Y%m", "%Y%m%d", "%m%d%Y", "%d%m%Y", "%b", "%B"
_STEP_TOLERANCE = 0.4  # of the usual step. Months and summer time are within it
_HOLES_SHOWN = 3
_IF_CONSECUTIVE = (
    "If the rows are consecutive rounds, oldest first, call reset_index(drop=True), "
    "or in a study file set index = false"
)


def chronological(index: pd.Index, groups: np.ndarray) -> np.ndarray:
    """The rows' positions, by group and then by time."""
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    if levels := sorted(filter(is_time, levels), key=_coarseness):
        readings = [*_joint_readings(levels)]
    elif _has_lost_rows(index):
        readings = [index]
    else:
        return np.argsort(groups, kind="stable")
    if not readings:
        raise ValueError(
            f"the index, which begins {index[:3].tolist()}, cannot be read as times: write each as "
            f"2024-01-31, or convert it with pd.to_datetime. {_IF_CONSECUTIVE}"
        )
    # 01/02/2024 has two readings, and only the right one spaces the rounds evenly.
    orders = [np.lexsort([times.factorize(sort=True)[0], groups]) for times in readings]
    holes = [_holes(x[order], groups[order]) for x, order in zip(readings, orders, strict=True)]
    best = int(np.argmin([*map(len, holes)]))
    _refuse_repeats(readings[best], index, groups)
    _refuse_holes(holes[best], index[orders[best]])
    return orders[best]


def is_time(labels: pd.Index) -> bool:
    return _coarseness(labels) >= 0 or _holds_dates(labels)


def _coarseness(labels: pd.Index) -> int:
    """The place among the units of the one that the level is named after. -1 if there is none."""
    words = re.findall("[a-z]+", str(labels.name).lower())
    return next((i for i, unit in enumerate(_UNITS) if {unit, f"{unit}s"} & {*words}), -1)


def _holds_dates(labels: pd.Index) -> bool:
    if labels.dtype.kind != "O" or _has_time_type(labels):
        return _has_time_type(labels)
    return bool(labels.dropna().unique().astype(str).str.strip().str.fullmatch(_LOOKS_DATED).all())


def _has_time_type(labels: pd.Index) -> bool:
    return labels.dtype.kind in "Mm" or labels.inferred_type in ("date", "datetime", "period")


def _has_lost_rows(index: pd.Index) -> bool:
    """Whether it counts the rows and skips some, as after `dropna`."""
    counts = index.dtype.kind in "iu" and index.name in (None, "row") and index.is_unique
    return counts and index.is_monotonic_increasing and (np.diff(index) > 1).any()


def _joint_readings(levels: list[pd.Index]) -> Iterator[pd.Index]:
    """Several levels, such as a year and a week, are read as one text, so that holes show."""
    for level in (x for x in levels if x.hasnans):
        raise ValueError(f"row {level.isna().argmax()} of the logs, counted from 0, has no date")
    if len(levels) == 1:
        yield from _readings(levels[0])
        return
    is_counted = len(levels) == 2 and all(level.dtype.kind in "iu" for level in levels)
    if is_counted and _coarseness(levels[0]) >= _UNITS.index("week"):  # such as days in weeks
        coarse, fine = (level.astype(int) for level in levels)
        yield coarse * (np.ptp(fine) + 1) + fine
    is_hour = [x.dtype.kind in "iu" and _coarseness(x) == _UNITS.index("hour") for x in levels]
    texts = [x.astype(str) + ":00" * hour for x, hour in zip(levels, is_hour, strict=True)]
    yield from _readings(texts[0].str.cat(texts[1:], " "))
    if len(levels) > 2:  # the month adds nothing to a year and a week
        yield from _readings(texts[0].str.cat(texts[-1], " "))
    # Nor does a year to whole dates, or to weeks that count on from one year to the next.
    for level in levels:
        for times in _readings(level):
            if _holds_dates(level) or levels[0][times.argsort()].is_monotonic_increasing:
                yield times


def _readings(labels: pd.Index) -> Iterator[pd.Index]:
    """Each way in which all the labels are times, and different labels are different times."""
    if isinstance(labels, pd.PeriodIndex):
        yield labels.to_timestamp()
    elif _has_time_type(labels):
        yield labels if labels.dtype.kind in "Mm" else pd.to_datetime(labels, utc=True)
    else:
        codes, distinct = labels.factorize()
        with warnings.catch_warnings(action="ignore"):  # of how pandas guessed the format
            parsed = [*_parsed(distinct)]
        yield from (times[codes] for times in parsed if times.is_unique and not times.hasnans)


def _parsed(labels: pd.Index) -> Iterator[pd.Index]:
    """Where a format does not fit, the time is missing."""
    text = labels.astype(str).str.strip().str.replace(r"^([QW]\d+)\W(\d{4})$", r"\2 \1", regex=True)
    yield pd.to_numeric(text.str.replace(r"^[A-Za-z]+ ?", "", regex=True), errors="coerce")
    parts = text.str.extract(r"^(\d{4})[-./ ]?Q?(\d\d?)$").astype(float)
    for per_year in (n for n in (4, 12, 52) if parts[1].max() <= n):  # quarters, months or weeks
        yield pd.Index(parts[0] * per_year + parts[1])
    weeks = text.str.replace(r"^(\d{4})[-./ ]?[A-Za-z]* ?(\d\d?)$", r"\1-W\2-1", regex=True)
    yield pd.to_datetime(weeks, format="%G-W%V-%u", errors="coerce")
    for format in _FORMATS:
        padded = text.str.zfill(8) if format.endswith(("%d%Y", "%m%Y")) else text
        yield pd.to_datetime(padded, format=format, errors="coerce")
    for is_day_first in (False, True) if labels.dtype.kind == "O" else ():
        yield pd.to_datetime(text, format="mixed", dayfirst=is_day_first, errors="coerce", utc=True)


def _holes(times: pd.Index, groups: np.ndarray) -> np.ndarray:
    """The rows from which the step to the next is not the usual one, which all groups share."""
    steps = pd.Series(times[1:] - times[:-1])
    if isinstance(times, pd.DatetimeIndex) and (times.day_of_week < 5).all():  # working days
        is_weekend = (steps == pd.Timedelta(days=3)) & (times[1:].day_of_week == 0)
        steps = steps.mask(is_weekend, pd.Timedelta(days=1))
    steps = steps[np.diff(groups) == 0]
    usual = steps.quantile(0.5, "lower")  # halfway between one week and two, both would pass
    return steps.index[abs(steps - usual) >= _STEP_TOLERANCE * usual].to_numpy()


def _refuse_repeats(times: pd.Index, labels: pd.Index, groups: np.ndarray) -> None:
    rounds = pd.MultiIndex.from_arrays([groups, times])
    if rounds.has_duplicates:
        row = rounds.duplicated().argmax()
        count = ((times == times[row]) & (groups == groups[row])).sum()
        raise ValueError(
            f"the date of row {labels[row]} is repeated, in {count} rows"
            f"{' of one group' * bool(groups.max())}. If they are of different regions or "
            f"products, say which with groups. {_IF_CONSECUTIVE}"
        )


def _refuse_holes(holes: np.ndarray, labels: pd.Index) -> None:
    """What was spent in a missing round acts on the later ones, and cannot be known."""
    if len(holes):
        pairs = (labels[i : i + 2].to_flat_index().astype(str) for i in holes[:_HOLES_SHOWN])
        shown = ", ".join(f"between {a} and {b}" for a, b in pairs)
        raise ValueError(
            f"rounds are missing, or unevenly spaced, in {len(holes):,} place(s) of the logs, such "
            f"as {shown}. Fill them in, or name each unbroken stretch with groups. "
            f"{_IF_CONSECUTIVE}"
        )
