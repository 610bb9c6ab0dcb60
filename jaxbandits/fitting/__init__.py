"""Fitting a `DynamicalLinear` to logs of actions and rewards, with confidence intervals."""
