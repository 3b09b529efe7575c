"""The manual's links, commands, recipes and imports exist, and its references are complete."""

import ast
import re
import tomllib
from importlib import import_module

import attrs
import pytest
import typer

from grl_framework import PairResult, Result, load_recipe
from grl_framework.cli import app
from grl_framework.faces.status import Status
from grl_framework.plugin import Context, Sample, interfaces
from grl_framework.screening.service.schemas import PairScoreResponse
from tests.support.manual import (
    DOCS_DIRECTORY,
    README_PATH,
    parse_grl_commands,
    read_code_blocks,
    read_grl_commands,
    read_prose,
)
from tests.support.paths import REPOSITORY_ROOT

MANUAL_PAGES = sorted(DOCS_DIRECTORY.rglob("*.md"))
ALL_PAGES = [README_PATH, REPOSITORY_ROOT / "CHANGELOG.md", *MANUAL_PAGES]
PLUGIN_TUTORIAL = DOCS_DIRECTORY / "tutorials/write-a-plugin.md"  # its recipe needs its plugin


def parametrize_pages(page_paths):
    return pytest.mark.parametrize("page_path", page_paths, ids=lambda path: path.stem)


def list_anchors(page_path):
    titles = re.findall(r"^#+ (.*)", read_prose(page_path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def list_local_links(page_path):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page_path))


def list_table_names(page_path):
    """Return the identifiers in backticks in the first column of the page's tables."""
    first_cells = re.findall(r"^\| (.*?) \|", read_prose(page_path), re.MULTILINE)
    return {name for cell in first_cells for name in re.findall(r"`(\w+)", cell)}


@pytest.fixture(scope="module")
def root_command():
    return typer.main.get_command(app)


@parametrize_pages(ALL_PAGES)
def test_page_links_resolve(page_path):
    def is_broken(link):
        file_name, _, anchor = link.partition("#")
        target = page_path.parent / file_name if file_name else page_path
        return not target.exists() or (anchor and anchor not in list_anchors(target))

    assert list(filter(is_broken, list_local_links(page_path))) == []


@parametrize_pages(ALL_PAGES)
def test_page_uses_existing_commands_and_options(page_path, root_command):
    inline_commands = parse_grl_commands(re.findall(r"`([^`]+)`", read_prose(page_path)))
    unknown_arguments = []
    for arguments in [*read_grl_commands(page_path), *inline_commands]:
        command, remaining = root_command, list(arguments)
        while remaining and remaining[0] in getattr(command, "commands", ()):
            command = command.commands[remaining.pop(0)]
        options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        is_group = hasattr(command, "commands")
        unknown_arguments += [
            (arguments, argument)
            for argument in remaining
            if (is_group or argument.startswith("--")) and argument not in {*options, "--help"}
        ]
    assert unknown_arguments == []


@parametrize_pages(
    [path for path in MANUAL_PAGES if read_code_blocks(path, "toml") and path != PLUGIN_TUTORIAL]
)
def test_page_recipes_load(page_path, tmp_path, registries):
    for code in read_code_blocks(page_path, "toml"):
        header = "" if "extends" in tomllib.loads(code) else 'extends = "demo"\n'
        (tmp_path / "recipe.toml").write_text(header + code)
        load_recipe(tmp_path / "recipe.toml", registries=registries)  # raises for an invalid key


@parametrize_pages([path for path in MANUAL_PAGES if read_code_blocks(path, "python")])
def test_page_imports_existing_names(page_path):
    nodes = [node for code in read_code_blocks(page_path, "python") for node in ast.walk(ast.parse(code))]
    missing_names = [
        (node.module, alias.name)
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("grl_framework")
        for alias in node.names
        if not hasattr(import_module(node.module), alias.name)
    ]
    assert missing_names == []


def test_readme_links_to_every_page():
    linked_paths = {REPOSITORY_ROOT / link for link in list_local_links(README_PATH)}
    assert set(MANUAL_PAGES) - linked_paths == set()


def test_photos_reference_lists_every_status():
    assert set(Status) - list_table_names(DOCS_DIRECTORY / "reference/photos.md") == set()


def test_python_reference_lists_every_result_field():
    field_names = {*attrs.fields_dict(Result), *attrs.fields_dict(PairResult)}
    assert field_names - list_table_names(DOCS_DIRECTORY / "reference/python-api.md") == set()


def test_http_reference_lists_every_response_key():
    documented_names = list_table_names(DOCS_DIRECTORY / "reference/http-api.md")
    assert PairScoreResponse.model_fields.keys() - documented_names == set()


def test_plugin_reference_matches_the_interfaces():
    code = "".join(read_code_blocks(DOCS_DIRECTORY / "reference/plugin-api.md", "python"))
    documented_members = {
        node.name: {
            member.name if isinstance(member, ast.FunctionDef) else re.match(r"\w+", ast.unparse(member))[0]
            for member in node.body
        }
        for node in ast.parse(code).body
        if isinstance(node, ast.ClassDef)
    }
    interface_classes = [
        value
        for value in vars(interfaces).values()
        if isinstance(value, type) and value.__module__ == interfaces.__name__
    ]
    missing_members = [
        f"{cls.__name__}.{name}"
        for cls in (*interface_classes, Sample, Context)
        for name in (*cls.__annotations__, *(name for name, value in vars(cls).items() if callable(value)))
        if not name.startswith("_") and name not in documented_members.get(cls.__name__, ())
    ]
    assert missing_members == []
    other_names = {"Options", "Sample", "Context"}
    assert documented_members.keys() - other_names == {cls.__name__ for cls in interface_classes}
