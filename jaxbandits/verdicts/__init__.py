"""Confidence limits, the tests of a bound, and their verdicts."""
