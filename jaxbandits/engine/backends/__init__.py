"""Running a function of one run for many runs: on the CPU kernel, or through XLA."""
