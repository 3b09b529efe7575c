"""Helpers and reference implementations that tests and benchmarks share."""
