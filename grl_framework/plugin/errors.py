"""Error-message helpers for plugins."""

from grl_framework.errors import suggest_name

__all__ = ["suggest_name"]
