"""The mapping between attrs fields and their keys in a detector's header, which never change.

A field's key is its name unless `stored_as` gives another. An unknown key is an error, so a field that is
renamed without `stored_as` cannot be dropped from existing files unnoticed.
"""

from collections.abc import Callable
from typing import Any

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

_KEY = "stored_key"
_converter = cattrs.Converter()


def stored_as(key: str) -> dict[str, str]:
    """Return the attrs field metadata that stores a field under `key`."""
    return {_KEY: key}


def to_stored_dict(instance: object) -> dict[str, Any]:
    """Convert an attrs instance to nested JSON values with the stored keys, in field order."""
    stored: dict[str, Any] = _converter.unstructure(instance)
    return stored


def from_stored_dict[Instance](stored: object, cls: type[Instance]) -> Instance:
    """Invert `to_stored_dict`. Raises `cattrs.BaseValidationError` for a missing, unknown or invalid key."""
    return _converter.structure(stored, cls)


def _get_overrides(cls: type) -> dict[str, Any]:
    return {field.name: override(rename=field.metadata.get(_KEY)) for field in attrs.fields(cls)}


def _build_unstructure_hook(cls: type) -> Callable[[Any], Any]:
    return make_dict_unstructure_fn(cls, _converter, **_get_overrides(cls))


def _build_structure_hook(cls: type) -> Callable[[Any, Any], Any]:
    return make_dict_structure_fn(cls, _converter, _cattrs_forbid_extra_keys=True, **_get_overrides(cls))


_converter.register_unstructure_hook_factory(attrs.has, _build_unstructure_hook)
_converter.register_structure_hook_factory(attrs.has, _build_structure_hook)
