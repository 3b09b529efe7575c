"""Training data: the host plans each pair, and the training device renders the plans in batches."""
