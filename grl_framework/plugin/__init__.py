"""The public API for plugins. Importing it loads neither torch nor NumPy.

Also public in this package: `attack_names`, `checkpoints`, `contracts`, `discovery`, `errors`, `events`,
`files`, `filters`, `geometry`, `image_ops`, `interfaces`, `mesh`, `networks`, `precision`, `runtime`,
`tables`, `timm_weights` and `weights`.
"""

from grl_framework.concurrency import get_cpu_count
from grl_framework.errors import GrlError
from grl_framework.plugin.components import API_VERSION, Component, Context, Kind, NoOptions, between
from grl_framework.plugin.hooks import hookimpl
from grl_framework.plugin.samples import Label, Sample, parse_label

__all__ = [
    "API_VERSION",
    "Component",
    "Context",
    "GrlError",
    "Kind",
    "Label",
    "NoOptions",
    "Sample",
    "between",
    "get_cpu_count",
    "hookimpl",
    "parse_label",
]
