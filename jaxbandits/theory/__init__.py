"""Theorems: regret bounds, with their preconditions."""

# Importing these declares the built-in theorems, ahead of any that a user declares.
from jaxbandits.theory import (  # noqa: F401
    adversarial_bounds,
    dynamical_bounds,
    identification_bounds,
    stochastic_bounds,
)
