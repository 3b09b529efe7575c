"""Checks for leaks across splits and for shortcuts to the label."""
