"""Bootstrap intervals, paired differences and per-group error rates."""
