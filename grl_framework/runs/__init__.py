"""Runs and studies: `run.py` lists the stages, and `stages/` has one module for each."""
