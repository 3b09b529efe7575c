"""File input and output: atomic writes, the overwrite policy, the cache, hashing, text and CSV."""
