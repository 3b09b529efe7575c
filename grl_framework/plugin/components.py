"""Component descriptions, which let grl list and configure a component without importing its code."""

import math
import os
import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import platformdirs
from attrs import Factory, field, frozen

from grl_framework.errors import GrlError

API_VERSION = 1


class Kind(StrEnum):
    """The registries."""

    BACKBONE = "backbones"
    MORPHER = "morphers"
    STYLE_TRANSFER = "style_transfers"
    CONSISTENCY_LOSS = "consistency_losses"
    DATASET = "datasets"
    ALIGNER = "aligners"
    RECOGNISER = "recognisers"
    CONDITION = "conditions"
    SCORER = "scorers"
    COMMAND = "commands"


def _get_default_cache_directory() -> Path:
    return Path(os.environ.get("GRL_CACHE") or platformdirs.user_cache_dir("grl"))


def _get_default_weights_directory() -> Path | None:
    directory = os.environ.get("GRL_WEIGHTS")
    return Path(directory) if directory else None


def is_device_name(device: str) -> bool:
    """Return whether `device` is auto, cpu, cuda or cuda:N."""
    return re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", device) is not None


def is_offline() -> bool:
    """Return whether GRL_OFFLINE forbids downloads. An unrecognised value does."""
    return os.environ.get("GRL_OFFLINE", "").strip().lower() not in ("", "0", "false", "no", "off")


@frozen
class Context:
    """The runtime settings that a component receives when it is built."""

    device: str = "cpu"
    cache: Path = field(factory=_get_default_cache_directory)
    weights: Path | None = field(factory=_get_default_weights_directory)  # searched before downloading
    pretrained: bool = True  # false when saved weights are about to replace the initial ones
    levels: int = 4  # the number of embeddings that a consistency loss receives
    embedding_width: int = 128
    offline: bool = field(factory=is_offline)  # forbids downloads
    # By file name. `fetch_weights` and `timm_weights` fill it, and copies made with `evolve` share it.
    loaded_weights: dict[str, Path] = field(factory=dict, eq=False, repr=False)
    # For data derived from users' photos. One-off commands set it to a temporary directory.
    personal_cache: Path = Factory(lambda self: self.cache, takes_self=True)


@frozen
class NoOptions:
    """The options of a component that has none."""


@frozen
class Component:
    """One entry of a registry. `factory` is `module:callable`, called as `callable(options, context)`."""

    kind: Kind = field(converter=Kind)
    name: str
    summary: str
    factory: str
    options: type = NoOptions
    api_version: int = API_VERSION
    provider: str = ""  # "distribution:entry point", set by discovery

    def build(self, options: object, context: Context) -> Any:
        """Import the factory and return the instance. Raises `GrlError` if the import fails."""
        try:
            factory = resolve_name(self.factory)
        except (ImportError, AttributeError) as error:
            raise GrlError(f"{self.name!r} from {self.provider} cannot be loaded: {error}") from error
        return factory(options, context)


def between(low: float, high: float = math.inf) -> Callable[[Any, Any, Any], None]:
    """Return an attrs validator for a number, or an ascending tuple, within the inclusive limits."""

    def validate_range(_instance: Any, _attribute: Any, value: Any) -> None:
        numbers = value if isinstance(value, tuple) else (value,)
        if not all(low <= number <= high for number in numbers):
            limits = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise ValueError(f"must be {limits}, not {value}")
        if list(numbers) != sorted(numbers):
            raise ValueError(f"must run from low to high, not {list(numbers)}")

    return validate_range
