"""Morphers. Each subpackage has its own entry point."""
