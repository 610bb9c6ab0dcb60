"""The prediction-error fit of a(q) (y - g'z) = b(q) u + c(q) e, where q is a delay of one round.

This is a linear system with its Kalman predictor, in the fewest parameters. The polynomials a and c
are built from reflection coefficients inside (-1, 1), so both are stable by construction. Given
them, b, g and each group's initial state are a least-squares problem, so only they are optimised.
Orders below the largest are masked, and so all share one compilation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_STEPS = 60
_MAX_REFLECTION = 0.99
_START_RADIUS = 0.9
_RIDGE = 1e-11
_NEGLIGIBLE = 1e-9  # as a share of the largest singular value
_NOISE_LAGS = 64


class Signals(NamedTuple):
    rewards: Array
    actions: Array
    covariates: Array
    ages: Array  # the number of earlier rows in the same group
    starts: Array  # a column for each group, with a 1 in its first row


class Model(NamedTuple):
    a: Array
    c: Array
    b: Array  # a row for each lag
    errors: Array  # of the prediction of each row from those before it
    h: Array
    h_covariance: Array  # for errors of variance 1
    log_gain_variance: Array  # likewise, of log(c(1) / a(1)), the noise's long-run gain


def starting_point(logged: Signals, order: int, largest: int, used: np.ndarray) -> np.ndarray:
    """Starting values for a and c, from Ho-Kalman's poles in a regression on past actions."""
    rewards, actions, covariates, ages, _ = (np.asarray(x)[used] for x in logged)
    lags = max(2 * order, min(24, len(ages) // (4 * actions.shape[1]), (ages.max() + 1) // 4))
    past = [np.roll(actions, lag, axis=0) for lag in range(lags + 1)]
    has_past = ages >= lags
    weights = np.linalg.lstsq(np.hstack([*past, covariates])[has_past], rewards[has_past])[0]
    markov = weights[: len(past) * actions.shape[1]].reshape(len(past), -1)
    poles = np.linalg.eigvals(ho_kalman(markov[1:], order)[0])
    polynomial = np.poly(poles / np.maximum(np.abs(poles) / _START_RADIUS, 1)).real
    reflections = np.zeros(largest)
    for degree in range(min(len(poles), order), 0, -1):
        k = reflections[degree - 1] = polynomial[degree]
        polynomial = (polynomial - k * polynomial[::-1])[:degree] / (1 - k * k)
    return np.tile(np.arctanh(np.clip(reflections / _MAX_REFLECTION, -0.99, 0.99)), (2, 1))


@jax.jit
def refine(free: Array, logged: Signals, order: Array, used: Array, is_restricted: Array) -> Model:
    """The model of that order with the least prediction error on the rows that are `used`.

    Baselines and initial states that are fitted soak up slow noise, which then looks smaller than
    it is. With `is_restricted` the loss allows for that, as restricted maximum likelihood does.
    """
    import optax

    def loss(free: Array) -> Array:
        a, c = _polynomials(free, order)
        target, columns, nuisance = _filtered(a, c, logged, order)
        weights = jax.lax.stop_gradient(_least_squares(columns, target, used))
        error = jnp.log(jnp.square((target - columns @ weights) * used).sum() + _RIDGE)
        return error + jax.lax.cond(is_restricted, _volume, lambda _: 0.0, nuisance)

    search = optax.scale_by_backtracking_linesearch(12, slope_rtol=1e-3, increase_factor=jnp.inf)
    optimiser = optax.lbfgs(linesearch=search)

    def descend(_: int, carry: tuple) -> tuple:
        free, state = carry
        value, grad = jax.value_and_grad(loss)(free)
        step, state = optimiser.update(grad, state, free, value=value, grad=grad, value_fn=loss)
        return jnp.where(loss(free + step) <= value, free + step, free), state

    free, _ = jax.lax.fori_loop(0, _STEPS, descend, (free, optimiser.init(free)))
    return _model(_polynomials(free, order)[:, 1:], logged, order, used)


def _model(coefficients: Array, logged: Signals, order: Array, used: Array) -> Model:
    """Solve for b, g and the initial state, and get h's covariance by the delta method."""
    lags, dim = coefficients.shape[1] + 1, logged.actions.shape[1]

    def monic(coefficients: Array) -> Array:
        return jnp.pad(_masked(coefficients, order), ((0, 0), (1, 0)), constant_values=1)

    def outputs(coefficients: Array, weights: Array) -> tuple[Array, Array]:
        a, c = monic(coefficients)
        target, columns, _ = _filtered(a, c, logged, order)
        b = weights[: lags * dim].reshape(lags, dim) * (jnp.arange(lags) <= order)[:, None]
        log_gain = jnp.log(c.sum() / a.sum())
        return target - columns @ weights, jnp.append(b.sum(axis=0) / a.sum(), log_gain)

    a, c = monic(coefficients)
    target, columns, _ = _filtered(a, c, logged, order)
    weights = _least_squares(columns, target, used)
    errors, h = outputs(coefficients, weights)
    of_errors, of_h = (
        jnp.hstack([part.reshape(len(part), -1) for part in parts])
        for parts in jax.jacfwd(outputs, (0, 1))(coefficients, weights)
    )
    spread = of_h @ jnp.linalg.pinv(of_errors * used[:, None], rtol=1e-9)
    b, covariance = weights[: lags * dim].reshape(lags, dim), spread @ spread.T
    return Model(a, c, b, errors, h[:-1], covariance[:-1, :-1], covariance[-1, -1])


def _masked(coefficients: Array, order: Array) -> Array:
    return coefficients * (jnp.arange(coefficients.shape[1]) < order)[None]


def _polynomials(free: Array, order: Array) -> Array:
    """Levinson's recursion, for a and c in two rows."""
    polynomials = jnp.ones((2, 1))
    for k in _masked(_MAX_REFLECTION * jnp.tanh(free), order).T:
        polynomials = jnp.pad(polynomials, ((0, 0), (0, 1)))
        polynomials += k[:, None] * polynomials[:, ::-1]
    return polynomials


def _filtered(a: Array, c: Array, logged: Signals, order: Array) -> tuple[Array, Array, Array]:
    """The regression in which the prediction error is target - columns @ (b, initial state, g).

    The third result has the columns of the initial states and the covariates, over c alone.
    """
    rows, dim = logged.actions.shape
    inputs = dim + logged.starts.shape[1]
    signals = jnp.column_stack([logged.actions, logged.starts, logged.rewards, logged.covariates])

    def divide(past: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        row, age = now
        past = past * (age > 0)  # a group does not remember the one before it
        past = jnp.vstack([row - (c[1:, None] * past).sum(axis=0), past[:-1]])
        return past, past[0]

    nothing = jnp.zeros((len(c) - 1, signals.shape[1]))
    _, signals = jax.lax.scan(divide, nothing, (signals, logged.ages))
    lagged = [
        jnp.pad(signals, ((lag, 0), (0, 0)))[:rows] * (logged.ages >= lag)[:, None]
        for lag in range(len(a))
    ]
    through_a = jnp.tensordot(a, jnp.stack(lagged)[:, :, inputs:], 1)
    actions = [x[:, :dim] * (lag <= order) for lag, x in enumerate(lagged)]
    initial = [x[:, dim:inputs] * (lag < order) for lag, x in enumerate(lagged[:-1])]
    nuisance = jnp.column_stack([*initial, signals[:, inputs + 1 :]])
    return through_a[:, 0], jnp.column_stack([*actions, *initial, through_a[:, 1:]]), nuisance


def _volume(columns: Array) -> Array:
    """log det(X'X) for each degree of freedom that X leaves. A masked column counts for nothing."""
    gram = columns.T @ columns
    is_used = jnp.diag(gram) > 0
    factor = jnp.linalg.cholesky(gram + jnp.diag(jnp.where(is_used, _RIDGE * jnp.diag(gram), 1)))
    return 2 * jnp.log(jnp.diag(factor)).sum() / (len(columns) - is_used.sum())


def _least_squares(columns: Array, target: Array, used: Array) -> Array:
    weighted = columns.T * used[None]
    gram = weighted @ columns
    ridge = _RIDGE * jnp.diag(jnp.where(jnp.diag(gram) > 0, jnp.diag(gram), 1))
    return jnp.linalg.solve(gram + ridge, weighted @ target)


def ho_kalman(markov: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Balanced A, B and omega, with at most `order` states, from the rows omega' A^k B."""
    size, dim = len(markov) // 2, markov.shape[1]
    lags = np.add.outer(np.arange(size), np.arange(size))
    hankel, shifted = (markov[lags + step].reshape(size, size * dim) for step in (0, 1))
    left, values, right = np.linalg.svd(hankel, full_matrices=False)
    kept = min(order, int((values > _NEGLIGIBLE * values.max(initial=0)).sum()))
    if not kept:
        return np.zeros((1, 1)), np.zeros((1, dim)), np.zeros(1)
    left, roots, right = left[:, :kept], np.sqrt(values[:kept]), right[:kept]
    A = left.T @ shifted @ right.T / np.outer(roots, roots)
    return A, roots[:, None] * right[:, :dim], left[0] * roots


def impulse_response(numerator: np.ndarray, denominator: np.ndarray, length: int) -> np.ndarray:
    from scipy.signal import lfilter

    return lfilter(numerator, denominator, np.eye(1, length)[0])


def noise_levels(A: np.ndarray, omega: np.ndarray, response: np.ndarray) -> tuple[float, float]:
    """The reward's and the state's noise that best match the noise with this impulse response."""
    from scipy.linalg import solve_discrete_lyapunov
    from scipy.optimize import nnls

    wanted = np.correlate(response, response, "full")[len(response) - 1 :][:_NOISE_LAGS]
    spread = solve_discrete_lyapunov(A, np.eye(len(A))) @ omega
    by_state = [omega @ np.linalg.matrix_power(A, lag) @ spread for lag in range(len(wanted))]
    variances, _ = nnls(np.column_stack([np.eye(len(wanted))[0], by_state]), wanted)
    return float(np.sqrt(variances[0])), float(np.sqrt(variances[1]))
