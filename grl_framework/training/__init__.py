"""Training: data, the objective, the training loop and checkpoints."""
