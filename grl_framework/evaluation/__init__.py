"""Evaluation of detectors and score files."""
