"""The test protocol: trials, conditions and external detectors."""
