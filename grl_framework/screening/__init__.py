"""From photos to decisions. Nothing in this package imports torch."""
