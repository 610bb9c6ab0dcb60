"""Searches: rounds of simulation, steered by an optimiser."""
