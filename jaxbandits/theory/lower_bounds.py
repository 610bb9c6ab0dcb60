"""Lower bounds for every learner: on average over a family, and in the limit on one instance."""

import numpy as np

from jaxbandits.actions.finite import as_action_set, playable
from jaxbandits.core import ActionSet, checks
from jaxbandits.core.annotations import ArrayInput
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.labels import labels_of, matched
from jaxbandits.theory.bound import BOOK, Bound, Formula, Side
from jaxbandits.theory.case import Case

_HYPERCUBE = np.exp(-2) / 8
_MAX_ARMS = 2000
_EPSILON = np.finfo(float).eps
_ACCURACY = 1e-7  # the relative duality gap at which the solver stops
_MOST_STEPS = 200  # of Newton's method, for each weight of the barrier
_TIGHT = 1e-2  # a rival with more slack than this has no part in the optimum


def lower_bound(case: Case, variable: str) -> Bound | None:
    """The bound for the family that drew this case's instances, if it is one of the hard ones."""
    drawn_by = case.environment.get("drawn_by")
    family = drawn_by["type"] if isinstance(drawn_by, dict) else drawn_by
    if isinstance(drawn_by, dict) and drawn_by["arguments"].keys() & {"horizon", "key"}:
        return None
    d, sigma = case.declared["dim"], case.truth.get("noise_std", np.nan)

    def bound(name: str, source: str, text: str, formula: Formula, side: Side = "lower") -> Bound:
        # A policy is "legal" unless it is shown the rewards, or their mean, in advance.
        met = {"a policy that is not told the truth": case.truth["policy_is_legal"]}
        if family == "ball_instance":
            met["d <= 2 T"] = d <= 2 * case.horizon
        anytime = side == "equal"
        return Bound(name, source, text, "expectation", formula, met, None, side, anytime)

    if (family, variable) == ("hypercube_instance", "regret"):
        text, scale = "e^-2 sigma d sqrt(T) / 8", _HYPERCUBE * sigma * d
        return bound("Hypercube lower bound", f"after {BOOK}, 24.1", text, lambda t: scale * t**0.5)
    if (family, variable) == ("ball_instance", "regret"):
        text, scale = "d sqrt(T / 3) / 16", d / 3**0.5 / 16
        return bound("Ball lower bound", f"after {BOOK}, 24.2", text, lambda t: scale * t**0.5)
    if (family, variable) == ("hypercube_system", "steady_state_regret"):
        # The recorded noise is the state's, sigma sqrt(1 - rho).
        scale = _HYPERCUBE * sigma * d / (1 - case.declared["rho"])
        text, source = "e^-2 sigma d sqrt(T / (1 - rho)) / 8", "derived from the hypercube bound"
        return bound("Dynamical lower bound", source, text, lambda t: scale * t**0.5)
    if variable == "regret" and _is_random_signs(case):
        text, source = "d E|S_t|, for a simple random walk S", "derived: each cost has mean 0"
        return bound("Random signs", source, text, lambda t: d * _mean_distance(t), "equal")
    return None


def _is_random_signs(case: Case) -> bool:
    if case.environment["type"] != "Adversarial" or "arguments" not in case.environment:
        return False
    parts = (case.environment["arguments"][name] for name in ("actions", "costs"))
    return [isinstance(x, dict) and x["type"] for x in parts] == ["Hypercube", "RandomSigns"]


def _mean_distance(t: np.ndarray) -> np.ndarray:
    """How far a simple random walk is from its start after t steps, on average."""
    from scipy.stats import binom

    even = 2 * np.ceil(t / 2)
    return even * binom.pmf(even / 2, even, 0.5)


def asymptotic_constant(
    arms: ActionSet | ArrayInput, theta: ArrayInput, noise_std: ArrayInput = 1.0
) -> float:
    r"""The $c$ for which no consistent policy has a regret below $c \log T$, as $T$ grows.

    A policy is consistent if its regret grows more slowly than any power of $T$ on every instance.
    For Gaussian noise, $c$ is the least $\sum_a n_a \Delta_a$ over plays $n \ge 0$ for which

    $$\|a\|^2_{H^{-1}} \le \Delta_a^2 / 2, \qquad H = \sum_b n_b b b^\top / \sigma_b^2,$$

    for each arm with a gap $\Delta_a > 0$ (Lattimore and Szepesvari, "The End of Optimism?", 2017).
    Playing a best arm is free, and so is each of several that tie. The result is right to about
    seven digits. It is a limit: at any finite $T$, a policy may lie below $c \log T$.

    Args:
        arms: An array of shape (arms, dim), or an action set that can list its vertices: at most
            2,000. Arms that are not available are left out.
        theta: The reward parameter.
        noise_std: $\sigma$: one number, or one for each arm.

    Examples:
        >>> import jaxbandits as jb
        >>> round(jb.asymptotic_constant([[1, 0], [0, 1]], [1, 0.5]), 5)  # 2 sigma^2 / gap
        4.0
        >>> round(jb.asymptotic_constant([[1, 0], [0, 1], [0.99, 0.02]], [1, 0]), 5)
        8.0
    """
    epsilon = _epsilon_of(arms, theta)
    arms, theta, noise_std = _checked("asymptotic_constant", arms, theta, noise_std)
    gaps, is_best = _gaps(arms, theta, epsilon)
    is_free = is_best | (noise_std == 0)  # one play of an arm without noise tells all of it
    unknown = _outside(arms, arms[is_free], epsilon)
    costly = ~is_free & unknown.any(axis=1)
    if not costly.any():
        return 0.0
    unknown, gaps, noise_std = unknown[costly], gaps[costly, None], noise_std[costly, None]
    probes, targets = unknown / (noise_std * np.sqrt(gaps)), np.sqrt(2) * unknown / gaps
    return float(_least_budget(probes, targets).sum())


def characteristic_time(
    arms: ActionSet | ArrayInput, theta: ArrayInput, noise_std: ArrayInput = 1.0
) -> float:
    r"""$T^*$: finding the best arm with an error of $\delta$ takes $T^* \log(1 / \delta)$ samples.

    $$T^* = \min_w \max_{a \ne a^*} \frac{2 \|a^* - a\|^2_{V(w)^{-1}}}{\Delta_a^2}, \qquad
    V(w) = \sum_b w_b b b^\top / \sigma_b^2.$$

    With Gaussian noise, a policy that errs with a chance of at most $\delta$ on every instance has
    a mean stopping time of at least $T^* (1 - 2 \delta) \log((1 - \delta) / \delta)$. The result is
    right to about seven digits. The arguments are those of `asymptotic_constant`.

    Raises:
        ValueError: If two different arms are both best, since no number of samples would do.

    Examples:
        >>> import jaxbandits as jb
        >>> round(jb.characteristic_time([[1, 0], [0, 1]], [1, 0.5]), 4)  # 8 sigma^2 / gap^2
        32.0
    """
    return nearest_alternatives(arms, theta, noise_std)[0]


def nearest_alternatives(
    arms: ActionSet | ArrayInput, theta: ArrayInput, noise_std: ArrayInput
) -> tuple[float, np.ndarray]:
    """T*, and as rows the parameters that set it.

    At each a rival ties with the best arm, and the best design can least tell it from theta. Of all
    that give the arms the same means, it is the shortest.
    """
    epsilon = _epsilon_of(arms, theta)
    arms, theta, noise_std = _checked("characteristic_time", arms, theta, noise_std)
    gaps, is_best = _gaps(arms, theta, epsilon)
    if len(best := np.unique(arms[is_best], axis=0)) > 1:
        raise ValueError(
            f"there are two best arms, {best[0]} and {best[1]}, which no number of samples could "
            "tell apart: characteristic_time needs a single one"
        )
    is_free = noise_std == 0  # one play of an arm without noise tells all of it
    unknown = _outside(arms, arms[is_free], epsilon)
    targets = np.sqrt(2) * (unknown[gaps.argmin()] - unknown[~is_best]) / gaps[~is_best, None]
    if not targets.any():
        return 0.0, np.zeros((0, len(theta)))
    costly = ~is_free & unknown.any(axis=1)
    probes = unknown[costly] / noise_std[costly, None]
    plays = _least_budget(probes, targets)
    root = np.linalg.inv(np.linalg.qr(np.sqrt(plays)[:, None] * probes, mode="r"))
    variances = np.square(whitened := targets @ root).sum(axis=1)
    is_tight = variances > 1 - _TIGHT
    shifts = np.sqrt(2) * unknown @ root @ whitened[is_tight].T / variances[is_tight]
    return float(plays.sum()), np.linalg.lstsq(arms, (arms @ theta)[:, None] - shifts)[0].T


def _epsilon_of(*given: object) -> float:
    is_single = any(getattr(x, "dtype", None) == np.float32 for x in given)
    return float(np.finfo(np.float32).eps) if is_single else _EPSILON


def _gaps(arms: np.ndarray, theta: np.ndarray, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
    """Each arm's gap, and whether that is only rounding, as between 0.1 + 0.2 and 0.3."""
    gaps, sizes = (arms @ theta).max() - arms @ theta, np.abs(arms) @ np.abs(theta)
    return gaps, gaps <= 2 * epsilon * (sizes + sizes[gaps.argmin()])


def _checked(
    caller: str, arms: ActionSet | ArrayInput, theta: ArrayInput, noise_std: ArrayInput
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if is_traced(arms, theta, noise_std):
        raise TypeError(f"{caller} is solved in NumPy, so it cannot take traced numbers")
    actions = as_action_set(arms)
    rows, kept = np.asarray(actions.vertices(), float), np.asarray(playable(actions))
    if kept.sum() > _MAX_ARMS:
        raise ValueError(f"there are {kept.sum():,} arms, and the limit is {_MAX_ARMS:,}")
    vector = matched("theta", checks.as_array("theta", theta, ("dim",)), labels_of(actions))
    checks.expect_shape("theta", vector, (actions.dim,), "to match the arms")
    levels = checks.as_coordinates("noise_std", noise_std)
    levels = matched("noise_std", levels, labels_of(actions, axis=0))
    if np.ndim(levels):
        checks.expect_shape("noise_std", levels, (len(rows),), "to match the arms")
    for condition in *checks.finite(theta=vector), *checks.nonnegative(noise_std=levels):
        condition.enforce()
    return rows[kept], vector, np.broadcast_to(levels, len(rows))[kept]


def _outside(arms: np.ndarray, known: np.ndarray, epsilon: float) -> np.ndarray:
    """Each arm's part outside the span of `known`, in a basis of what those parts span."""
    units = np.where(arms.any(axis=0), np.abs(arms).max(axis=0), 1)  # so that all count alike
    arms, rounding = arms / units, 16 * np.sqrt(arms.size) * epsilon

    def span(rows: np.ndarray) -> np.ndarray:
        _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
        return directions[sizes > rounding]

    free = span(known / units)
    rest = arms - arms @ free.T @ free
    rest[np.linalg.norm(rest, axis=1) <= rounding] = 0
    return rest @ span(rest).T


def _least_budget(probes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The w > 0 of least sum with y' H^-1 y <= 1 for each target y, where H = sum of w u u'.

    The problem is convex, and this is the barrier method of Boyd and Vandenberghe, "Convex
    Optimization", section 11.3.
    """

    def whitened(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probes times sqrt(w), and the targets, in a basis where H is the identity."""
        scaled, triangle = np.linalg.qr(np.sqrt(w)[:, None] * probes)
        return scaled, np.linalg.solve(triangle.T, targets.T).T

    def slacks(w: np.ndarray) -> np.ndarray:
        return 1 - np.square(whitened(w)[1]).sum(axis=1)

    def centred(w: np.ndarray, price: float) -> np.ndarray:
        """The minimum of price sum(w) - sum(log w) - sum(log slack), by relative changes of w."""
        for _ in range(_MOST_STEPS):
            (u, y), slack = whitened(w), slacks(w)
            overlaps = u @ y.T / np.sqrt(slack)
            gradient = price * w - 1 - np.square(overlaps).sum(axis=1)
            hessian = 2 * (u @ u.T) * (overlaps @ overlaps.T) + overlaps**2 @ overlaps.T**2
            # Near the optimum the 1 is lost beside the rest, which alone may be singular.
            hessian += np.diag(1 + len(w) * _EPSILON * np.diag(hessian))
            change = -np.linalg.solve(hessian, gradient)
            if (decrement := -gradient @ change) < 1e-3:
                return w
            for size in 0.5 ** np.arange(60):
                step = size * change
                if step.min() > -1 and (new := slacks(w * (1 + step))).min() > 0:
                    rise = price * w @ step - np.log1p(step).sum() - np.log(new / slack).sum()
                    if rise <= -size * decrement / 10:
                        break
            w = w * (1 + step)
        raise ArithmeticError("the arms are too nearly dependent to solve for the constant")

    w = np.ones(len(probes))
    w *= 2 * np.square(whitened(w)[1]).sum(axis=1).max()
    duality_gap = w.sum()
    while duality_gap > _ACCURACY * w.sum():
        duality_gap /= 8
        w = centred(w, 2 * len(w) / duality_gap)
    return w * (1 - slacks(w).min())
