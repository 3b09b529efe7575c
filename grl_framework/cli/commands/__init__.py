"""The `grl` commands."""
