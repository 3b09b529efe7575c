"""Components named on the command line, with their options: `onnx,file=arcface.onnx,threshold=0.4`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from grl_framework.plugin import Context, Kind
from grl_framework.plugin.registry import Registries

COMPONENT_METAVAR = "NAME[,KEY=VALUE]..."
DatasetOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Read the photos with this dataset of grl list-plugins.")
]
DatasetSettingsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--option", metavar="KEY=VALUE", help="For the dataset, such as identity=folder or pattern=REGEX."
    ),
]
RecognisersOption = Annotated[
    list[str] | None,
    typer.Option(
        "--recogniser", metavar=COMPONENT_METAVAR, help="For attack potential; repeatable. Default: dlib."
    ),
]


def build_components(
    kind: Kind, texts: Sequence[str], registries: Registries, context: Context
) -> dict[str, tuple[Any, Any]]:
    """Return (component, options) by name for each `NAME[,KEY=VALUE]...` text. A repeated name gets _2."""
    from grl_framework.recipe.loader import parse_options

    components: dict[str, tuple[Any, Any]] = {}
    name_counts: Counter[str] = Counter()
    for text in dict.fromkeys(texts):
        name, *assignments = (part.strip() for part in re.split(r",(?=\s*\w+=)", text))
        component = registries.get(kind, name)
        options = parse_options(component, assignments, registries)
        name_counts[name] += 1
        components[name if name_counts[name] == 1 else f"{name}_{name_counts[name]}"] = (
            component.build(options, context),
            options,
        )
    return components
