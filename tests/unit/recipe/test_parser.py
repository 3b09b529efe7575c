from typing import Literal

import attrs
import pytest
from attrs import Factory, field, frozen

from grl_framework.plugin import GrlError, between
from grl_framework.recipe.loader import parse_table


@frozen
class Band:
    low: float = field(default=0.0, validator=between(0))
    high: float = field(default=Factory(lambda self: self.low + 1, takes_self=True))
    middle: float = field(default=0.5)

    @property
    def width(self):
        return self.high - self.low

    @high.validator
    def _validate_high(self, _attribute, value):
        if self.width <= 0:
            raise ValueError(f"must be above low, {self.low}")

    @middle.validator
    def _validate_middle(self, _attribute, value):
        if value < self.low:
            raise ValueError("must not be below low")


def test_parse_table_lets_validators_read_other_fields(registries):
    assert parse_table({"low": 2, "middle": 2.5}, Band, registries, "x") == Band(2, 3, 2.5)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"low": 0.4, "high": 0.2}, "x: high: must be above low, 0.4"),
        ({"low": 2}, "x: middle: must not be below low"),
        ({"low": 2, "high": 1}, "x: high: must be above low, 2.0\nx: middle: must not be below low"),
        (
            {"low": 2, "midle": 3},
            "x: midle: unknown key; did you mean 'middle'?\nx: middle: must not be below low",
        ),
        ({"low": "a", "high": -1}, "x: low: must be a number, not 'a'"),
    ],
)
def test_parse_table_reports_each_error_once_under_its_key(registries, table, expected):
    with pytest.raises(GrlError) as raised:
        parse_table(table, Band, registries, "x")
    assert str(raised.value) == expected


@frozen
class Options:
    mode: Literal["fast", "exact"]
    sizes: tuple[int, ...] = ()
    limits: tuple[float, float] = (0.0, 1.0)

    def __attrs_post_init__(self):
        if len(self.sizes) > 2:
            raise GrlError("too many sizes")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({}, "x: mode: is required: one of fast, exact"),
        ({"mode": "fast", "sizes": [1, 0.5]}, "x: sizes: must be a whole number, not 0.5"),
        ({"mode": "fast", "limits": [1]}, "x: limits: must be a list of 2 in [ ], not [1]"),
        ({"mode": "fast", "sizes": [1, 2, 3]}, "x: too many sizes"),
    ],
)
def test_parse_table_rejects_invalid_options(registries, table, expected):
    with pytest.raises(GrlError) as raised:
        parse_table(table, Options, registries, "x")
    assert str(raised.value) == expected
    assert not attrs.validators.get_disabled()
