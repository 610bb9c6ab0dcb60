"""The exact distribution of a linear system's total reward and last state, under one action."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class _Transition(NamedTuple):
    """Over some rounds, z = (reward so far, state) becomes `of_z` z + `of_u` u + noise."""

    of_z: Array
    of_u: Array
    covariance: Array

    def then(self, later: "_Transition") -> "_Transition":
        covariance = later.of_z @ self.covariance @ later.of_z.T + later.covariance
        return _Transition(later.of_z @ self.of_z, later.of_z @ self.of_u + later.of_u, covariance)


class HoldLaw(NamedTuple):
    """The matrices that map the first state, the action and standard normals to (reward, state)."""

    rounds: Array
    of_state: Array
    of_action: Array
    of_noise: Array

    @classmethod
    def none(cls, states: int, dim: int) -> "HoldLaw":
        """A hold of zero rounds."""
        rows = states + 1
        zeros = jnp.zeros((rows, dim)), jnp.zeros((rows, rows))
        return cls(jnp.zeros((), int), jnp.eye(rows, states, -1), *zeros)

    @classmethod
    def of(cls, of_state: Array, of_action: Array, noise_stds: Array, rounds: Array) -> "HoldLaw":
        """Compose one round's transition with itself `rounds` times, by repeated squaring."""
        eye, rounds = jnp.eye(len(of_state)), jnp.asarray(rounds, int)
        one = _Transition(jnp.hstack([eye[:, :1], of_state]), of_action, jnp.diag(noise_stds**2))

        def double(loop: tuple) -> tuple:
            left, total, power = loop
            longer = total.then(power)
            total = jax.tree.map(lambda x, y: jnp.where(left % 2 == 1, x, y), longer, total)
            return left // 2, total, power.then(power)

        start = rounds, _Transition(eye, 0 * of_action, 0 * eye), one
        _, total, _ = jax.lax.while_loop(lambda loop: loop[0] > 0, double, start)
        return cls(rounds, total.of_z[:, 1:], total.of_u, _root(total.covariance))

    def outcome(self, state: Array, action: Array, noise: Array | None) -> tuple[Array, Array]:
        """The summed reward and the final state, or their means if `noise` is None."""
        joint = self.of_state @ state + self.of_action @ action
        joint = joint if noise is None else joint + self.of_noise @ noise
        return joint[0], joint[1:]


def _root(covariance: Array) -> Array:
    """A square root that allows a singular covariance and does not depend on eigenvector signs."""
    stds = jnp.sqrt(jnp.diag(covariance))
    units = jnp.where(stds > 0, stds, 1)
    spectrum, basis = jnp.linalg.eigh(covariance / jnp.outer(units, units))
    return stds[:, None] * (basis @ (jnp.sqrt(jnp.maximum(spectrum, 0))[:, None] * basis.T))
