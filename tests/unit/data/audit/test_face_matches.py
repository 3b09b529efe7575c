from pathlib import Path

import numpy as np
import pytest

from grl_framework.data.audit.checks import audit_split
from grl_framework.data.audit.face_matches import FaceIndex
from grl_framework.data.splits import DataSplit
from grl_framework.plugin import Label, Sample


@pytest.mark.parametrize(
    ("distance", "neighbour_distance", "expected_status"),
    [
        (0.3, 0.8, "failed"),
        (0.4, 0.6, "failed"),
        (0.3, 0.4, "warning"),
        (0.45, 0.9, "warning"),
        (0.6, 0.9, "passed"),
    ],
)
def test_audit_split_fails_on_probable_face_match(distance, neighbour_distance, expected_status):
    embeddings = np.vstack([np.zeros(12), np.diag([distance] + [neighbour_distance] * 11)])
    samples = [Sample(Path(f"{index}.jpg"), Label.BONA_FIDE, subject=str(index)) for index in range(13)]
    face_index = FaceIndex(dict(zip((sample.path for sample in samples), embeddings, strict=True)), 0.5, 0.01)
    results = audit_split(
        DataSplit({"train": samples[1:]}, {}, {"test": samples[:1]}, 0, 0), {}, (), face_index
    )
    assert {result.name: result.status for result in results}[
        "People in training and test"
    ] == expected_status
