"""Where to look: points that fill the unit cube, and random changes to a good one."""

import numpy as np

from jaxbandits.search.space import Space


def spread(space: Space, count: int, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube, of which some points are pushed to its faces and some towards zero.

    In many dimensions an even sample never comes near either, and both matter: worst cases lie on
    faces, and a matrix is stable only if it is small.
    """
    strata = rng.permuted(np.tile(np.arange(count)[:, None], space.size), axis=0)
    points = (strata + rng.random(strata.shape)) / count
    kind = np.arange(count) % 4
    on_face = (kind == 1)[:, None] & (rng.random(points.shape) < 2 * rng.random((count, 1)))
    points = np.where(on_face, points.round(), points)
    for place in space.places.values():
        at = place.ravel()
        factor = np.where(kind == 3, np.maximum(1.25 * rng.random(count) - 0.25, 0), 1)
        points[:, at] = space.origin[at] + factor[:, None] * (points[:, at] - space.origin[at])
    return points


def mutants(space: Space, parent: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random variations of `parent`.

    Most differ from it in about two coordinates. Some move every coordinate a little, and some
    rearrange or rescale one array parameter as a whole.
    """
    shape, kind = (count, space.size), rng.random(count)
    nudged = parent + rng.normal(size=shape) * 10 ** rng.uniform(-2.5, -0.5, (count, 1))
    options = (
        nudged,
        rng.integers(2, size=shape),
        rng.random(shape),
        np.broadcast_to(space.origin, shape),
    )
    changed = np.choose(rng.choice(4, shape, p=[0.45, 0.3, 0.15, 0.1]), options)
    is_moved = rng.random(shape) < 1 / (space.size + 1)
    is_moved[np.arange(count), rng.integers(space.size, size=count)] = True
    children = np.where((kind < 0.15)[:, None], nudged, np.where(is_moved, changed, parent))
    arrays = [place for place in space.places.values() if place.size > 1]
    for row in np.flatnonzero(kind > 0.7) if arrays else ():
        place = arrays[rng.integers(len(arrays))]
        children[row] = parent
        children[row, place] = _rearranged(parent[place], space.origin[place], rng)
    return np.clip(children, 0, 1)


def _rearranged(array: np.ndarray, origin: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hard tables of costs repeat a short pattern, which single changes would be slow to spread."""
    start, stop = np.sort(rng.choice(len(array) + 1, 2, replace=False))
    stretch, kind = array[start:stop], rng.random()
    if kind < 0.5:
        direction = rng.choice([1, -1])
        pattern = stretch[::direction][: rng.integers(1, 5)]
        stretch[::direction] = np.resize(pattern, stretch.shape)
    elif kind < 0.65:
        stretch[:] = np.roll(stretch, rng.choice([1, -1]), axis=0)
    elif kind < 0.8:
        stretch[:] = np.flip(stretch, axis=int(rng.integers(array.ndim))).copy()
    else:
        return origin + max(rng.uniform(-0.4, 1.6), 0) * (array - origin)
    return array
