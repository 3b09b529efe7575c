"""Parsing of subject IDs from file and directory names."""

import re
from pathlib import Path

from attrs import frozen

from grl_framework.plugin import GrlError


def add_subject_prefix(prefix: str, identity: str) -> str:
    """Prefix an ID to separate it from equal IDs of other populations. An empty ID stays empty."""
    return f"{prefix.removesuffix(':')}:{identity}" if prefix and identity else identity


@frozen
class NamePattern:
    """A regular expression with one group per subject. An empty one yields no IDs."""

    regex: str
    prefix: str
    required: bool = True  # a user's pattern must match every name, or subjects could leak across a split

    def parse_subject_ids(self, name: str, photo_path: Path) -> list[str]:
        """Return the prefixed IDs in `name`. `photo_path` is used in the error message."""
        if not self.regex:
            return []
        match = re.search(self.regex, name, re.IGNORECASE)
        if match and all(match.groups()):
            return [add_subject_prefix(self.prefix, identity) for identity in match.groups()]
        if self.required:
            raise GrlError(f"{photo_path}: the name '{name}' does not match the pattern '{self.regex}'")
        return []
