"""Cutting the work into tiles of runs, and playing them on threads, devices or executors."""
