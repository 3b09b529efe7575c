"""The stages of a run. Each is a function of a `RunContext` and of the results of earlier stages."""
