"""Numbers as people write them, so that a label of 0.1 is found however it was computed."""

import numpy as np

# The relative error that is put down to rounding, for a decimal of up to so many digits: that of
# some float32 operations, that of one, and that of many in float64.
_ROUNDINGS = {3: 2e-6, 6: 1.2e-7, 9: 1e-12}


def as_written(label: object) -> object:
    """0.1 for 0.10000000149011612, and 0.3 for 0.30000000000000004. Most stay as they are."""
    if not isinstance(label, float) or float(f"{label:.14g}") == label:
        return label
    with np.errstate(over="ignore"):
        is_single = float(np.float32(label)) == label
    for digits, error in _ROUNDINGS.items():
        short = float(f"{label:.{digits}g}")
        if abs(short - label) <= (error if is_single else _ROUNDINGS[9]) * abs(label):
            return short
    return label


def axis_as_written(labels: list) -> list:
    """The same for an axis, unless that would merge two. One of even steps may pass through 0."""
    written = [*map(as_written, labels)]
    if len(labels) > 2 and isinstance(labels[0], float) and np.isfinite(labels).all():
        steps = np.diff(labels)
        if np.allclose(steps, steps[0], rtol=1e-3, atol=0):
            written = [0.0 if abs(x) < 1e-5 * abs(steps[0]) else x for x in written]  # type: ignore[arg-type]
    return written if len(set(written)) == len(written) else labels


def spelling_among(label: object, labels: list) -> object:
    """The one of `labels` that is the same number but for rounding, or else `label` itself."""
    if getattr(label, "shape", None) == ():
        label = np.asarray(label).item()
    if not isinstance(label, int | float) or label in labels:
        return label
    same = [x for x in labels if as_written(x) == as_written(label)]
    return same[0] if len(same) == 1 else label
