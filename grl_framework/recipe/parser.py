"""Converts recipe tables to attrs classes with cattrs, and reports every validation error by key."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import attrs
import cattrs
from cattrs.errors import AttributeValidationNote, BaseValidationError, IterableValidationNote
from cattrs.gen import make_dict_structure_fn

from grl_framework.errors import GrlError, suggest_name
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.schema import ComponentConfig

type KeyPath = tuple[str, ...]
type _StructureHook = Callable[[Any, Any], Any]

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}
_VALIDATION_ERRORS = (ValueError, TypeError, GrlError)
_TABLE_NAME = object()  # the key under which a named table receives its name, the default of `use`


class _NotATableError(ValueError):
    """The argument is the value that was given instead of a table."""


class RecipeParser:
    """Parses values, and accumulates (key, message) in `errors`."""

    def __init__(self, registries: Registries) -> None:
        self.errors: list[tuple[KeyPath, str]] = []
        self._registries = registries
        self._converter = converter = cattrs.Converter(detailed_validation=True, forbid_extra_keys=True)
        for scalar_type in _TYPE_NAMES:
            converter.register_structure_hook(scalar_type, _structure_scalar)
        for origin, hook in [
            (Literal, _structure_literal),
            (tuple, self._structure_tuple),
            (Mapping, self._structure_named_tables),
        ]:
            converter.register_structure_hook_func(_create_origin_predicate(origin), hook)
        converter.register_structure_hook_factory(attrs.has, self._create_table_hook)

    def parse(self, raw: Any, expected: Any, key: KeyPath = ()) -> Any:
        """Return `raw` as the type `expected`, or None after appending its errors below `key` to `errors`."""
        try:
            return self._converter.structure(raw, expected)
        except (BaseValidationError, *_VALIDATION_ERRORS) as error:
            self.errors += _flatten_error(error, expected, key)
            return None

    def _structure_tuple(self, raw: Any, expected: Any) -> tuple[Any, ...]:
        item_types = get_args(expected)
        length = None if Ellipsis in item_types else len(item_types)
        if not isinstance(raw, list) or length not in (None, len(raw)):
            raise ValueError(f"must be a list{f' of {length}' if length else ''} in [ ], not {raw!r}")
        return tuple(map(self._converter.structure, raw, item_types if length else item_types[:1] * len(raw)))

    def _structure_named_tables(self, raw: Any, expected: Any) -> dict[str, Any]:
        """Omit the tables that have `enabled = false`."""
        if not isinstance(raw, dict):
            raise _NotATableError(raw)
        value_type = get_args(expected)[1]
        if _is_component_config(value_type):
            raw = {
                name: {_TABLE_NAME: name, **table} if isinstance(table, dict) else table
                for name, table in raw.items()
            }
        tables = self._converter.structure(raw, dict[str, value_type])  # type: ignore[valid-type]
        return {name: table for name, table in tables.items() if getattr(table, "enabled", True)}

    def _create_table_hook(self, cls: Any) -> _StructureHook:
        structure_fields = make_dict_structure_fn(cls, self._converter)
        required_tables: dict[str, Any] = {
            field.name: {}
            for field in attrs.fields(cls)
            if field.default is attrs.NOTHING and attrs.has(field.type)
        }

        def structure_table(raw: Any, _expected: Any) -> Any:
            if not isinstance(raw, dict):
                raise _NotATableError(raw)
            if _is_component_config(cls):
                return self._structure_component(raw, cls, structure_fields)
            return _structure_and_validate(required_tables | raw, cls, structure_fields)

        return structure_table

    def _structure_component(
        self, raw: dict[Any, Any], cls: type[ComponentConfig], structure_fields: _StructureHook
    ) -> ComponentConfig:
        """Structure the core's keys as `cls`, and the remaining keys as the component's options."""
        table = dict(raw)
        name = table.setdefault("use", cls.default_use or table.get(_TABLE_NAME))
        table.pop(_TABLE_NAME, None)
        if table.get("enabled") is False and cls.optional:
            return cls(use=str(name), enabled=False)
        try:
            component = self._registries.get(cls.kind, _structure_scalar(name, str))
        except (GrlError, ValueError) as error:
            if "use" not in raw:
                raise
            raise cattrs.ClassValidationError("", [_add_key_note(error, "use")], cls) from None
        settings = {key: table.pop(key) for key in get_core_keys(cls) & table.keys()}
        errors: list[Exception] = []
        try:
            options: Any = self._converter.structure(table, component.options)
        except BaseValidationError as error:
            errors += error.exceptions
        try:
            config: ComponentConfig = _structure_and_validate(settings, cls, structure_fields)
        except BaseValidationError as error:
            errors += error.exceptions
        if errors:
            raise cattrs.ClassValidationError("", errors, cls)
        return attrs.evolve(config, options=options)


def get_core_keys(cls: type[ComponentConfig]) -> frozenset[str]:
    """Return the keys of a component's table that the core reads. All other keys are the plugin's options."""
    return frozenset(attrs.fields_dict(cls)) - {"options"} - (set() if cls.optional else {"enabled"})


def to_tables(value: Any) -> Any:
    """Invert parsing: return plain tables that parse to `value`."""
    if isinstance(value, ComponentConfig):
        if not value.enabled:
            return {"use": value.use, "enabled": False}
        names = [name for name in attrs.fields_dict(type(value)) if name not in ("options", "enabled")]
        return {name: to_tables(getattr(value, name)) for name in names} | to_tables(value.options)
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {name: to_tables(item) for name, item in value.items() if item is not None}
    return cattrs.unstructure(list(value) if isinstance(value, tuple) else value)


def _create_origin_predicate(origin: object) -> Callable[[Any], bool]:
    return lambda expected: get_origin(expected) is origin


def _is_component_config(expected: Any) -> bool:
    return isinstance(expected, type) and issubclass(expected, ComponentConfig)


def _structure_scalar(value: Any, expected: type) -> Any:
    # cattrs would coerce: bool("false") is True and int(0.5) is 0.
    if expected is int and type(value) is float and value.is_integer():
        return int(value)
    if expected is float and type(value) is int:
        return float(value)
    if type(value) is not expected or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"must be {_TYPE_NAMES[expected]}, not {value!r}")
    return value


def _structure_literal(value: Any, expected: Any) -> Any:
    choices = get_args(expected)
    if value in choices:
        return value
    matches = [
        choice for choice in choices if isinstance(choice, str) and choice.lower() == str(value).lower()
    ]
    if len(matches) != 1:
        raise ValueError(f"cannot be {value!r}; {suggest_name(str(value), map(str, choices))}")
    return matches[0]


def _structure_and_validate(raw: dict[str, Any], cls: Any, structure_fields: _StructureHook) -> Any:
    """Call `structure_fields`. If it fails, also report each attrs validator that fails, under its key.

    cattrs runs the validators only if every type is correct, and reports only the first, without a key.
    """
    try:
        return structure_fields(raw, cls)
    except cattrs.ClassValidationError as group:
        noted_errors, table_errors = group.group_exceptions()
        errors: list[Exception] = [error for error, _ in noted_errors]
        errors += [error for error in table_errors if isinstance(error, cattrs.ForbiddenExtraKeysError)]
        invalid_keys = {note.name for _, note in noted_errors}
        valid_keys = attrs.fields_dict(cls).keys() - invalid_keys
        # This fails if a required key is invalid, or if `__attrs_post_init__` raises.
        with suppress(cattrs.ClassValidationError):
            with attrs.validators.disabled():
                instance = structure_fields({key: raw[key] for key in raw.keys() & valid_keys}, cls)
            errors += _run_validators(instance, invalid_keys)
        raise cattrs.ClassValidationError("", errors or table_errors, cls) from None


def _run_validators(instance: Any, invalid_keys: set[str]) -> Iterator[Exception]:
    for key in invalid_keys:  # a validator must not compare with the default that replaced an invalid value
        object.__delattr__(instance, key)
    for field in attrs.fields(type(instance)):
        try:
            if field.validator is not None:
                field.validator(instance, field, getattr(instance, field.name))
        except _VALIDATION_ERRORS as error:
            yield _add_key_note(error, field.name)
        except AttributeError:
            if not invalid_keys:
                raise


def _add_key_note(error: Exception, key: str) -> Exception:
    error.add_note(AttributeValidationNote(key, key, None))
    return error


def _flatten_error(error: BaseException, expected: Any, key: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yield (key, message) for each leaf. `cattrs.transform_error` would join the key into the message."""
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, AttributeValidationNote):
            expected, key = note.type, (*key, note.name)
        elif isinstance(note, IterableValidationNote) and isinstance(note.index, str):
            expected, key = note.type, (*key, note.index)
    match error:
        case BaseValidationError():
            for child in error.exceptions:
                yield from _flatten_error(child, expected, key)
        case cattrs.ForbiddenExtraKeysError():
            core_keys = get_core_keys(expected) if _is_component_config(expected) else frozenset()
            for name in sorted(error.extra_fields):
                hint = suggest_name(name, attrs.fields_dict(error.cl).keys() | core_keys)
                yield (*key, name), f"unknown key; {hint}"
        case _NotATableError(args=[value]):
            is_name = _is_component_config(expected) and isinstance(value, str)
            yield key, f"must be a table, not {value!r}" + (f"; write {'.'.join(key)}.use" if is_name else "")
        case KeyError() if get_origin(expected) is Literal:
            yield key, f"is required: one of {', '.join(map(str, get_args(expected)))}"
        case KeyError():
            yield key, "is required"
        case _:
            yield key, str(error.args[0]) if error.args else repr(error)
