"""Rare runs by a change of measure, for `tail` and `settle`."""
