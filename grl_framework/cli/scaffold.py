"""Writes a new plugin's package from the files in `templates`."""

import re
from pathlib import Path
from string import Template

from attrs import frozen

from grl_framework.errors import GrlError, suggest_name
from grl_framework.fileio.overwrite import check_output_directory
from grl_framework.plugin import Kind

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


@frozen
class _TemplateValues:
    """The template values that depend on the kind of component."""

    summary: str
    option_source: str
    usage_command: str  # a shell command that uses the plugin
    factory: str = ""  # if empty, the kind's name in CamelCase
    test_imports: str = ""
    fixtures: str = ""
    check_source: str = "    check_component(component)"


def _format_numeric_field(name: str, default: float, low: float, high: float) -> str:
    return f"{name}: {type(default).__name__} = field(default={default}, validator=between({low}, {high}))"


_DEMO_COMMAND = "grl recipe run demo --out runs/$name --set "
_TEMPLATE_VALUES = {
    Kind.BACKBONE: _TemplateValues(
        "Four strided convolutions",
        _format_numeric_field("width", 16, 1, 512),
        _DEMO_COMMAND + "backbone.use=$name",
    ),
    Kind.MORPHER: _TemplateValues(
        "A cross-fade inside the face's outline",
        _format_numeric_field("feather", 0.03, 0.001, 0.2),
        _DEMO_COMMAND + "morphs.$name.weight=1",
    ),
    Kind.STYLE_TRANSFER: _TemplateValues(
        "Matches the style's mean colour",
        _format_numeric_field("strength", 1.0, 0, 1),
        _DEMO_COMMAND + "style.use=$name",
    ),
    Kind.CONSISTENCY_LOSS: _TemplateValues(
        "The difference between the views' probabilities",
        _format_numeric_field("power", 2.0, 1, 4),
        _DEMO_COMMAND + "losses.$name.weight=0.1",
    ),
    Kind.DATASET: _TemplateValues(
        "Directories named people and blends",
        'prefix: str = "$name:"  # distinguishes these IDs from those of other datasets',
        "grl evaluate MODEL DATA --dataset $name",
        fixtures="tmp_path",
        check_source='    for photo in (tmp_path / "people/anna_1.jpg", tmp_path / "blends/anna_ben.jpg"):\n'
        "        photo.parent.mkdir()\n"
        "        photo.touch()\n"
        "    check_component(component, example=tmp_path)",
    ),
    Kind.ALIGNER: _TemplateValues(
        "Assumes that each photo is cropped around its face",
        _format_numeric_field("eye_distance", 0.25, 0.1, 0.7),
        _DEMO_COMMAND + "faces.aligner.use=$name",
        test_imports="import numpy as np\n",
        check_source="    # An aligner that detects the face needs a photo of one here.\n"
        "    photo = np.random.default_rng(0).integers(0, 256, (200, 160, 3), np.uint8)\n"
        "    check_component(component, example=photo)",
    ),
    Kind.RECOGNISER: _TemplateValues(
        "The face's grey pixels", _format_numeric_field("size", 24, 8, 128), "grl list-plugins"
    ),
    Kind.CONDITION: _TemplateValues(
        "Sensor noise",
        _format_numeric_field("sigma", 8.0, 0, 255),
        "grl evaluate MODEL DATA --condition $name",
    ),
    Kind.SCORER: _TemplateValues(
        "Scores blurred faces as morphs",
        _format_numeric_field("size", 224, 32, 2048),
        "grl evaluate $name DATA",
    ),
    Kind.COMMAND: _TemplateValues(
        "Count the photos in a directory.",
        '"""A command takes its arguments from the command line."""',
        "grl $name --help",
        factory="build_command",
    ),
}


def parse_kind(text: str) -> Kind:
    """Return the kind for a registry's name, in the singular or the plural."""
    singular = {kind.name.lower(): kind for kind in Kind}
    name = text.strip().lower().replace("-", "_")
    if kind := (singular | {kind.value: kind for kind in Kind}).get(name):
        return kind
    raise GrlError(f"no kind {text!r}; {suggest_name(name, singular)}")


def write_plugin(name: str, kind: Kind, directory: Path, overwrite: bool = False) -> str:
    """Write the package to `directory`. Return a shell command that uses the plugin once it is installed."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name):
        raise GrlError(f"{name!r} names a package: use lower-case letters, digits, _ and -, as in my_morpher")
    package = "grl_" + name.replace("-", "_").removeprefix("grl_")
    if package in ("grl_framework", "grl_plugins"):
        raise GrlError(f"{package} is a package of grl itself; choose another name")
    kind_values, module = _TEMPLATE_VALUES[kind], kind.name.lower()
    values = {
        "name": name,
        "package": package,
        "distribution": package.replace("_", "-"),
        "kind": kind.name,
        "module": module,
        "factory": kind_values.factory or module.title().replace("_", ""),
        "summary": kind_values.summary,
        "option": Template(kind_values.option_source).substitute(name=name),
        "test_imports": kind_values.test_imports,
        "fixtures": kind_values.fixtures,
        "check": kind_values.check_source,
    }
    files = {
        "pyproject.toml": "pyproject.toml",
        f"{package}/__init__.py": "init.py",
        f"{package}/{module}.py": f"{module}.py",
        f"tests/test_{package}.py": "test.py",
    }
    check_output_directory(directory, files, overwrite=overwrite)
    for target, template in files.items():
        text = Template((_TEMPLATE_DIRECTORY / f"{template}.txt").read_text("utf-8")).substitute(values)
        if "between(" not in text:
            text = text.replace("import field, ", "import ").replace("between, ", "")
        (directory / target).parent.mkdir(parents=True, exist_ok=True)
        (directory / target).write_text(text, "utf-8")
    return Template(kind_values.usage_command).substitute(name=name)
