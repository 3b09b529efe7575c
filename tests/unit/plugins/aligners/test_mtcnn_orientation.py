import numpy as np
import pytest

from grl_framework.faces.alignment import find_face
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, Kind

WIDE_SMILES = ["2015/C000880", "2015/K000370", "2015/P000601", "2015/P000604", "2015/S001165", "2024/C000880"]


@pytest.mark.parametrize("name", WIDE_SMILES)
def test_mtcnn_orients_face_that_is_detected_both_ways(shared_directory, registries, name):
    component = registries.get(Kind.ALIGNER, "mtcnn")
    aligner, image = (
        component.build(component.options(), Context()),
        decode_photo(shared_directory / f"faces/congress/{name}.jpg"),
    )
    for photo, direction in ((image, 1), (image[::-1, ::-1].copy(), -1)):
        left, right = find_face(photo, aligner)[:2]
        assert direction * (right - left)[0] / np.linalg.norm(right - left) > 0.95
