"""ROC, error rates and thresholds in NumPy, without file access."""
