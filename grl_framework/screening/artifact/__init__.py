"""The detector file: contents, model card, checksum and storage formats."""
