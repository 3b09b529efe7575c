"""Differential detection: scoring a document photo against a trusted reference photo."""
