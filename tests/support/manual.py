"""Reads the pages of the manual."""

import re
import shlex
import textwrap

from tests.support.paths import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
README_PATH = REPOSITORY_ROOT / "README.md"
_CODE_BLOCK_PATTERN = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def read_prose(page_path):
    """Return the page without its code blocks."""
    return _CODE_BLOCK_PATTERN.sub("", page_path.read_text("utf-8"))


def read_code_blocks(page_path, language):
    """Return the page's code blocks in `language`, in order."""
    blocks = _CODE_BLOCK_PATTERN.findall(page_path.read_text("utf-8"))
    return [textwrap.dedent(code) for block_language, code in blocks if block_language == language]


def read_grl_commands(page_path):
    """Return the arguments of each grl command in the page's shell blocks, in order."""
    script = "".join(read_code_blocks(page_path, "sh")).replace("\\\n", "")
    return parse_grl_commands(script.splitlines())


def parse_grl_commands(lines):
    """Return the arguments of each of `lines` that is a grl command."""
    return [shlex.split(line, comments=True)[1:] for line in lines if re.match(r"grl\s+[a-z-]", line)]
