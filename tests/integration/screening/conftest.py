"""Detectors and photos for the screening tests."""

import pytest
from PIL import Image

from grl_framework import Detector
from grl_framework.plugin import Label


@pytest.fixture(scope="session")
def detector(minimal_run):
    return Detector.load(minimal_run, "cpu")


@pytest.fixture(scope="session")
def bundled_detector():
    return Detector.load("grl_open", "cpu")


@pytest.fixture(scope="session")
def bona_fide_paths(synthetic_samples):
    """24 drawn photos that did not train `detector`."""
    return [sample.path for sample in synthetic_samples if sample.label == Label.BONA_FIDE]


@pytest.fixture(scope="session")
def portrait(bona_fide_paths):
    with Image.open(bona_fide_paths[0]) as image:
        return image.resize((480, 480), Image.Resampling.LANCZOS)


@pytest.fixture(scope="session")
def faults_directory(shared_directory):
    return shared_directory / "inputs/faults"
