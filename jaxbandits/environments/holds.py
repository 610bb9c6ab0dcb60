"""The exact law of a linear system's summed reward and final state, after an action is held."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class _Stretch(NamedTuple):
    """Over some rounds, z = (reward so far, state) becomes `carry` z + `drive` u + noise."""

    carry: Array
    drive: Array
    covariance: Array

    def then(self, later: "_Stretch") -> "_Stretch":
        covariance = later.carry @ self.covariance @ later.carry.T + later.covariance
        return _Stretch(
            later.carry @ self.carry, later.carry @ self.drive + later.drive, covariance
        )


class HoldLaw(NamedTuple):
    """The matrices that map the first state, the action and standard normals to (reward, state)."""

    rounds: Array
    of_state: Array
    of_action: Array
    of_noise: Array

    @classmethod
    def none(cls, states: int, dim: int) -> "HoldLaw":
        rows = states + 1
        zeros = jnp.zeros((rows, dim)), jnp.zeros((rows, rows))
        return cls(jnp.zeros((), int), jnp.eye(rows, states, -1), *zeros)

    @classmethod
    def of(cls, of_state: Array, of_action: Array, noise_stds: Array, rounds: Array) -> "HoldLaw":
        """From the law of one round, by repeated doubling."""
        eye, rounds = jnp.eye(len(of_state)), jnp.asarray(rounds, int)
        one = _Stretch(jnp.hstack([eye[:, :1], of_state]), of_action, jnp.diag(noise_stds**2))

        def double(loop: tuple) -> tuple:
            left, total, power = loop
            longer = total.then(power)
            total = jax.tree.map(lambda x, y: jnp.where(left % 2 == 1, x, y), longer, total)
            return left // 2, total, power.then(power)

        start = rounds, _Stretch(eye, 0 * of_action, 0 * eye), one
        _, total, _ = jax.lax.while_loop(lambda loop: loop[0] > 0, double, start)
        return cls(rounds, total.carry[:, 1:], total.drive, _root(total.covariance))

    def outcome(self, state: Array, action: Array, noise: Any) -> tuple[Array, Array]:
        """The summed reward and the final state, or their means if `noise` is None."""
        joint = self.of_state @ state + self.of_action @ action
        joint = joint if noise is None else joint + self.of_noise @ noise
        return joint[0], joint[1:]


def _root(covariance: Array) -> Array:
    """It may be singular, which rules out Cholesky. The symmetric root has no arbitrary signs."""
    stds = jnp.sqrt(jnp.diag(covariance))
    units = jnp.where(stds > 0, stds, 1)
    spectrum, basis = jnp.linalg.eigh(covariance / jnp.outer(units, units))
    return stds[:, None] * (basis @ (jnp.sqrt(jnp.maximum(spectrum, 0))[:, None] * basis.T))
