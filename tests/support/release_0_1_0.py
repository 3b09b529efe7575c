"""Paths and expected scores of the files that release 0.1.0 wrote."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.support.paths import REPOSITORY_ROOT

STORED_RUN, STORED_PHOTOS = (
    REPOSITORY_ROOT / "tests/data/stored/0.1.0/run",
    REPOSITORY_ROOT / "tests/data/stored/0.1.0/photos",
)
STORED_SCORES = json.loads((STORED_PHOTOS / "scores.json").read_text())
STORED_METRICS = json.loads((STORED_RUN / "metrics.json").read_text())


def assert_released_scores(detector):
    for name, score in STORED_SCORES.items():
        result = detector.score(STORED_PHOTOS / name)
        difference = np.abs(
            result.face.astype(int) - Image.open((STORED_PHOTOS / name).with_suffix(".crop.png"))
        )
        assert difference.max() <= 1
        assert difference.mean() < 0.01
        assert result.score == pytest.approx(score, abs=1e-4)
    assert detector.threshold.value == STORED_METRICS["threshold"]["value"]
