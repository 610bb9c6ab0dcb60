"""All that judges runs: confidence limits, the tests of a bound, and their verdicts."""
