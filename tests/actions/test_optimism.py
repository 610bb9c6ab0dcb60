import itertools

import jax
import numpy as np
import pytest
import scipy.optimize

import jaxbandits as jb


def beliefs(dim):
    """Random ones, then round 1, a centre off the longest axis (the hard case), and no radius."""
    rng = np.random.default_rng(dim)
    for scale in 0.01, 1, 1, 100:
        root = rng.normal(size=(dim, dim))
        yield scale * rng.normal(size=dim), root @ root.T + 0.01 * np.eye(dim), rng.uniform(0.1, 3)
    spread = np.diag(np.linspace(4, 1, dim))
    yield np.zeros(dim), np.eye(dim), 2.0
    yield np.zeros(dim), spread, 1.0
    yield 0.1 * np.eye(dim)[-1], spread, 1.0
    yield 0.1 * np.eye(dim)[-1] + 1e-9 * np.eye(dim)[0], spread, 1.0
    yield np.ones(dim), spread, 0.0


def index(actions, estimate, inverse, radius):
    return actions @ estimate + radius * np.sqrt((actions @ inverse * actions).sum(axis=-1))


def chosen(actions):
    play = jax.jit(lambda e, m, r, tie: actions.optimistic(jb.Ridge(m, e), r, tie).vector)
    tie = actions.tie(jax.random.key(0))
    return [(belief, np.asarray(play(*belief, tie))) for belief in beliefs(actions.dim)]


@pytest.mark.parametrize(
    "shape",
    [(4, 2), *(pytest.param(x, marks=pytest.mark.wide) for x in [1, 2, 5, (3, 3)])],
    ids=str,
)
def test_ellipsoids_match_a_dense_search_polished_by_scipy(x64, shape):
    rng = np.random.default_rng(0)
    is_ball = isinstance(shape, int)
    axes = np.eye(shape) if is_ball else rng.normal(size=shape)
    points = rng.normal(size=(20_000, axes.shape[1]))

    def value(b, belief):
        return index(b / np.linalg.norm(b, axis=-1, keepdims=True) @ axes.T, *belief)

    for belief, action in chosen(jb.Ball(shape) if is_ball else jb.Ellipsoid(axes)):
        starts = points[np.argsort(value(points, belief))[-5:]]
        best = -min(
            scipy.optimize.minimize(lambda b, x=belief: -value(b, x), start, tol=1e-13).fun
            for start in starts
        )
        assert np.linalg.norm(np.linalg.pinv(axes) @ action) <= 1 + 1e-12
        assert index(action, *belief) == pytest.approx(best, abs=1e-8)


def box(dim, low, high):
    limits = np.r_[np.broadcast_to(high, dim), -np.broadcast_to(low, dim)]
    return np.vstack([np.eye(dim), -np.eye(dim)]), limits


def with_rows(body, rows, limits):
    return np.vstack([body[0], rows]), np.r_[body[1], limits]


ONES = np.ones((1, 4))
CUT = with_rows(box(3, -1, 1), np.random.default_rng(1).normal(size=(5, 3)), np.full(5, 0.8))
FLAT = with_rows(box(4, 0, 1), [*ONES, *-ONES], [1, -1])
LIMITS = [0.1, 0, 0.2, 0], [0.5, 1, 0.9, 0.3]
POLYTOPES = {
    "hypercube": (jb.Hypercube(3), box(3, -1, 1)),
    "simplex": (jb.Simplex(4), FLAT),
    "budget": (jb.BudgetPolytope(4, 1.5), with_rows(box(4, 0, 1), ONES, [1.5])),
    "limits": (
        jb.BudgetPolytope(4, 1.5, *LIMITS, spend_all=True),
        with_rows(box(4, *LIMITS), [*ONES, *-ONES], [1.5, -1.5]),
    ),
    "inequalities": (jb.Polytope(*CUT), CUT),
    "an equation": (jb.Polytope(*FLAT), FLAT),
}


@pytest.mark.parametrize(("actions", "body"), POLYTOPES.values(), ids=POLYTOPES)
def test_polytopes_match_every_intersection_of_faces_and_linprog(x64, actions, body):
    A, b = body
    faces = [list(f) for f in itertools.combinations(range(len(A)), actions.dim)]
    corners = [np.linalg.solve(A[f], b[f]) for f in faces if abs(np.linalg.det(A[f])) > 1e-9]
    corners = np.array([x for x in corners if (A @ x <= b + 1e-9).all()])
    mixes = np.random.default_rng(0).dirichlet(np.full(len(corners), 0.1), 5000) @ corners
    for belief, action in chosen(actions):
        assert (A @ action <= b + 1e-9).all()
        best = index(np.vstack([corners, mixes]), *belief).max()
        assert index(action, *belief) == pytest.approx(best, abs=1e-8)
        top = -scipy.optimize.linprog(-belief[0], A, b, bounds=(None, None)).fun
        assert actions.argmax(belief[0]).vector @ belief[0] == pytest.approx(top, abs=1e-8)


@pytest.mark.wide
def test_a_polytope_with_too_many_vertices_keeps_its_linear_oracle(x64):
    rng = np.random.default_rng(0)
    A, b = with_rows(box(24, -1, 1), rng.normal(size=(12, 24)), np.ones(12))
    actions = jb.Polytope(A, b)
    for direction in rng.normal(size=(3, 24)):
        top = -scipy.optimize.linprog(-direction, A, b, bounds=(None, None)).fun
        assert actions.argmax(direction).vector @ direction == pytest.approx(top, abs=1e-8)


@pytest.mark.wide
def test_too_many_vertices_are_refused_with_their_count_and_a_policy_that_works():
    env = jb.StochasticLinear(jb.Hypercube(20), np.full(20, 0.1))
    with pytest.raises(ValueError, match=r"1,048,576 vertices.*LinTS"):
        jb.simulate(env, jb.LinUCB(), horizon=10, runs=1)
    early, late = jb.simulate(env, jb.LinTS(), horizon=4000, runs=4, record=2).regret.mean("run")
    assert late - early < early / 2


@pytest.mark.parametrize(("b", "cause"), [([1, -2], "empty"), ([1], "unbounded")])
def test_unusable_inequalities(b, cause):
    with pytest.raises(ValueError, match=cause):
        jb.Polytope([[1], [-1]][: len(b)], b)
