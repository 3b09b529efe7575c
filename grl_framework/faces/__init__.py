"""From a photo file to an aligned face."""
