import pytest

from grl_framework.plugin import GrlError
from grl_framework.recipe.conditions import resolve_conditions


def test_resolve_conditions_parses_the_number_and_omits_protocol_conditions(registries):
    [(name, (component, options))] = resolve_conditions(["original", "jpeg64", "matched"], registries).items()
    assert (name, component.name, options.size) == ("jpeg64", "jpegN", 64)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("jpg64", "did you mean 'jpeg64'"),
        ("grayscale", "did you mean 'greyscale'"),
        ("jpegN", "did you mean 'jpeg112'"),
        ("jpeg5", "size must be between 10 and 999"),
        ("jpeg2000", "did you mean 'jpeg2000_chip'"),
    ],
)
def test_resolve_conditions_rejects_an_invalid_name(registries, name, message):
    with pytest.raises(GrlError, match=message):
        resolve_conditions([name], registries)
