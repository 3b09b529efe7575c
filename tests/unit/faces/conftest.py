import pytest

from grl_framework.faces.pipeline import FacePipeline
from grl_framework.plugin import Context
from grl_framework.recipe.loader import parse_table
from grl_framework.recipe.schema import FacesConfig


@pytest.fixture(scope="module")
def pipeline(registries):
    """A pipeline with the default aligner and frame geometry."""
    return FacePipeline(parse_table({}, FacesConfig, registries, "faces"), registries, Context())
