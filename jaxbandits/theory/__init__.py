"""Theorems: regret bounds, with their preconditions."""

# Importing these declares the built-in theorems, ahead of any that a user declares.
from jaxbandits.theory import adversarial_bounds, dynamical_bounds, stochastic_bounds  # noqa: F401
