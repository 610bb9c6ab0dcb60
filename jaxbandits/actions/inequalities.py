"""A polytope given by inequalities: its geometry is worked out once, with SciPy."""

import functools
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.actions.oracle import oracle, unless_nan
from jaxbandits.actions.polytopes import ByVertices
from jaxbandits.core import Action
from jaxbandits.core.annotations import Array, ArrayInput, Number, Vector
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import as_array, expect_shape, finite
from jaxbandits.core.labels import labels_of, matched, set_axes

_FLAT = 1e-8  # a share of the polytope's extent, below which a distance counts as none
_WORTH_ENUMERATING = 2 * 10**6


class _Body(NamedTuple):
    """The points `origin + frame @ y` with `normals @ y <= offsets`, where y = 0 is well inside."""

    origin: np.ndarray
    frame: np.ndarray
    normals: np.ndarray
    offsets: np.ndarray
    box: np.ndarray
    vertices: np.ndarray | None  # None if there may be too many to find


class Polytope(ByVertices):
    """The points x with `A @ x <= b`, which must be a bounded set that is not empty.

    State an equation as two inequalities. The oracle scans the vertices if they are few, and
    otherwise runs the simplex method. `A` and `b` fix the vertices, so each new value recompiles.
    """

    A: tuple[tuple[float, ...], ...] = eqx.field(static=True)
    b: tuple[float, ...] = eqx.field(static=True)

    def __init__(self, A: ArrayInput, b: ArrayInput) -> None:
        if is_traced(A, b):
            raise TypeError("A and b fix the vertices, so they cannot be traced")
        rows = as_array("A", A, ("inequalities", "dim"))
        limits = matched("b", as_array("b", b, ("inequalities",)), labels_of(rows, axis=0))
        expect_shape("b", limits, (len(rows),), "to match A")
        for condition in finite(A=rows, b=limits):
            condition.enforce()
        self.A, self.b = tuple(map(tuple, rows.tolist())), tuple(limits.tolist())
        _body_of(self.A, self.b)  # raises if the set is empty or unbounded
        set_axes(self, None, labels_of(rows))

    @property
    def dim(self) -> int:
        return len(self.A[0])

    @property
    def box(self) -> Array:
        return jnp.asarray(_body_of(self.A, self.b).box)

    @property
    def max_norm(self) -> Number:
        """Exact if the vertices are known, and otherwise the enclosing box's."""
        vertices = _body_of(self.A, self.b).vertices
        return super().max_norm if vertices is None else np.linalg.norm(vertices, axis=1).max()

    def vertices(self) -> np.ndarray:
        body = _body_of(self.A, self.b)
        if body.vertices is None:
            self._check_listable(_most_vertices(*body.normals.shape), "up to")
        assert body.vertices is not None
        self._check_listable(len(body.vertices))
        return body.vertices

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        body = _body_of(self.A, self.b)
        if body.vertices is not None and len(body.vertices) <= self._most_listed:
            return self._best_vertex(self.vertices() @ direction, tie)
        size = jnp.abs(direction).max()
        nudge = jnp.where(size > 0, size * jnp.finfo(size.dtype).eps ** 0.75, 1)
        goal = jax.lax.stop_gradient((direction + nudge * self._priorities(tie)) @ body.frame)
        return unless_nan(direction, body.origin + body.frame @ _simplex(body, goal))


def _body_of(rows: tuple, limits: tuple) -> _Body:
    """Fresh views of the cached arrays, as JAX may reuse an array's earlier float32 copy."""
    return jax.tree.map(np.ndarray.view, _solved_body(rows, limits))


@functools.lru_cache(16)
def _solved_body(rows: tuple, limits: tuple) -> _Body:
    from scipy.linalg import null_space

    A, b = np.array(rows), np.array(limits)
    axes = np.eye(A.shape[1])
    box = np.array([[_maximiser(sign * axis, A, b) @ axis for axis in axes] for sign in (-1, 1)])
    extent = np.ptp(box, axis=0)
    extent = np.where(extent > _FLAT * np.abs(box).max(axis=0), extent, 0)
    # In units of the box, so that one tolerance serves coordinates of any scale.
    A, b = A * extent, b - A @ box[0]
    lengths = np.linalg.norm(A, axis=1)
    A, b = A[lengths > 0] / lengths[lengths > 0, None], b[lengths > 0] / lengths[lengths > 0]
    flat = axes[extent == 0]
    A, b = np.vstack([A, flat, -flat]), np.r_[b, np.zeros(2 * len(flat))]

    deepest = np.array([_maximiser(-row, A, b) for row in A])
    tight = b - (A * deepest).sum(axis=1) <= _FLAT
    centre, span = deepest.mean(axis=0), null_space(A[tight], _FLAT) if tight.any() else axes
    normals, offsets = A[~tight] @ span, (b - A @ centre)[~tight]
    origin, frame = box[0] + extent * centre, extent[:, None] * span
    corners = _corners(normals, offsets)
    vertices = None if corners is None else origin + corners @ frame.T
    return _Body(origin, frame, normals, offsets, box, vertices)


def _maximiser(direction: np.ndarray, A: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.optimize import linprog

    options = {"presolve": False}  # which cannot tell an empty set from an unbounded one
    answer = linprog(-direction, A, b, bounds=(None, None), method="highs-ds", options=options)
    if not answer.success:
        cause = {2: "empty", 3: "unbounded"}.get(answer.status, f"not usable: {answer.message}")
        raise ValueError(f"the set of x with A @ x <= b is {cause}")
    return answer.x


def _corners(normals: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    from scipy.spatial import HalfspaceIntersection

    count, rank = normals.shape
    if rank == 0:
        return np.zeros((1, 0))
    if rank == 1:  # Qhull starts at two dimensions
        return np.array([_maximiser(sign * np.ones(1), normals, offsets) for sign in (1, -1)])
    if _most_vertices(count, rank) > _WORTH_ENUMERATING:
        return None
    points = HalfspaceIntersection(np.c_[normals, -offsets], np.zeros(rank)).intersections
    faces = offsets - points @ normals.T <= _FLAT  # a vertex is known by the faces that it is on
    return points[np.unique(faces, axis=0, return_index=True)[1]]


def _most_vertices(faces: int, rank: int) -> int:
    """McMullen's upper bound theorem."""
    half = rank // 2
    return math.comb(faces - rank + half, half) + math.comb(faces - half - 1, rank - half - 1)


def _simplex(body: _Body, goal: Array) -> Array:
    """The simplex method, with Bland's rule against cycling. A vertex is `rank` of its faces."""
    from scipy.linalg import qr

    count, rank = body.normals.shape
    start = _maximiser(np.sin(np.arange(1, rank + 1)), body.normals, body.offsets)
    touching = np.flatnonzero(body.offsets - body.normals @ start <= _FLAT)
    first = touching[qr(body.normals[touching].T, mode="r", pivoting=True)[1][:rank]]
    normals, offsets = jnp.asarray(body.normals), jnp.asarray(body.offsets)
    noise = 64 * jnp.finfo(goal.dtype).eps

    def pivot(walk: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        faces, _, steps = walk
        inverse = jnp.linalg.inv(normals[faces])
        pays = -goal @ inverse > noise * (jnp.abs(goal) @ jnp.abs(inverse))
        left = jnp.where(pays, faces, count).argmin()
        approach = normals @ -inverse[:, left]
        gaps = offsets - normals @ (inverse @ offsets[faces])
        blocks = approach > noise**0.5 * jnp.abs(approach).max()
        met = jnp.where(blocks, jnp.where(gaps > noise, gaps, 0) / approach, jnp.inf).argmin()
        return jnp.where(pays.any(), faces.at[left].set(met), faces), pays.any(), steps + 1

    faces, unfinished, _ = jax.lax.while_loop(
        lambda walk: walk[1] & (walk[2] < 100 * count * rank),
        pivot,
        (jnp.asarray(first, int), jnp.array(True), jnp.zeros((), int)),
    )
    return jnp.where(unfinished, jnp.nan, jnp.linalg.solve(normals[faces], offsets[faces]))
