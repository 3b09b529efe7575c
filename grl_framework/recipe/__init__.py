"""TOML recipes: the schema, and loading them into it."""
