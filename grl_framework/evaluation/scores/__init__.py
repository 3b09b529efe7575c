"""Score tables: representation, reading, writing and joining."""
