"""Image transforms for training: augmentations and self-morphs."""
