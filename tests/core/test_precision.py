import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import standard_error

import jaxbandits as jb

ENV = jb.random_instance(jax.random.key(0), dim=8, arms=32)


class ShowsWidths(jb.LinUCB):
    def metrics(self, state):
        squares = jnp.square(state.data.widths(ENV.actions.arms))
        return {f"arm {i}": square for i, square in enumerate(squares)}


@pytest.mark.slow
def test_ten_million_rounds_stay_right_in_both_precisions():
    arms, regrets = ENV.actions.arms, []
    for dtype, tolerance in ("float64", 1e-6), ("float32", 0.01):
        result = jb.simulate(
            ENV, ShowsWidths(), horizon=10**7, runs=4, record=1, trace="pulls", dtype=dtype
        )
        for run, pulls in enumerate(result["pulls"].values[:, -1]):
            V = np.eye(8) + (arms.T * pulls) @ arms
            exact = (arms * np.linalg.solve(V, arms.T).T).sum(axis=1)
            found = [result[f"arm {i}"].values[run, -1] for i in range(32)]
            np.testing.assert_allclose(found, exact, rtol=tolerance)
        regrets.append(result.regret.values[:, -1])
    gap = abs(regrets[0].mean() - regrets[1].mean())
    assert gap <= np.hypot(*map(standard_error, regrets))


def play_exactly(arms, theta, horizon):
    """LinUCB without noise, on arms that lie along the axes, where V is diagonal."""
    lengths, means, pulls = np.diag(arms), arms @ theta, np.zeros(len(arms))
    for _ in range(horizon):
        V = 1 + pulls * lengths**2
        pulls[np.argmax(means * (V - 1) / V + np.linalg.norm(theta) * lengths / V**0.5)] += 1
    return pulls @ (means.max() - means)


@pytest.mark.wide
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_features_of_any_scale_give_the_right_answer_or_say_to_rescale(dtype):
    answered = []
    for scale in 1e1, 1e2, 1e4, 1e6, 1e9, 1e20:
        arms, theta = np.diag([scale, 1, 1 / scale]), np.array([0.2 / scale, 0.7, 0.1])
        env = jb.StochasticLinear(arms, theta, noise_std=0)
        try:
            result = jb.simulate(env, jb.LinUCB(), horizon=3000, runs=1, dtype=dtype)
        except FloatingPointError as error:
            assert "rescale" in str(error)
        else:
            assert result.regret[0, -1] == pytest.approx(play_exactly(arms, theta, 3000), rel=0.02)
            answered.append(scale)
    assert 1e2 in answered and 1e20 not in answered
