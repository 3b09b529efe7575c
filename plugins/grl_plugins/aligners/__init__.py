"""Face aligners. Each subpackage has its own entry point."""
