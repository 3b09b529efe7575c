import numpy as np
import pytest
from PIL import Image, ImageOps

from grl_framework.faces.alignment import compute_eye_distance, find_face
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.single_face import find_only_face
from grl_framework.faces.status import UnusablePhotoError

PORTRAIT = "faces/Congress-Morphs/bonafide/2015/A000055.jpg"
MORPH_OF_PORTRAIT = "faces/Congress-Morphs/morph_spliced/2015/A000055_W000814.jpg"
OTHER_PORTRAIT = "faces/congress/2015/A000014.jpg"


@pytest.fixture(scope="module")
def aligner(pipeline):
    return pipeline.get_aligner()


@pytest.fixture(scope="module")
def compose_photo(shared_directory, aligner):
    """Returns a function that places a second photo beside PORTRAIT, whose eye distance is 150 px."""

    def load_scaled(name, eye_distance):
        image = decode_photo(shared_directory / name)
        scale = eye_distance / compute_eye_distance(find_face(image, aligner))
        return ImageOps.scale(Image.fromarray(image), scale)

    def compose_photo(name, eye_distance, transform=Image.Image.copy):
        portrait, second = load_scaled(PORTRAIT, 150), transform(load_scaled(name, eye_distance))
        canvas = Image.new("RGB", (portrait.width + second.width, portrait.height), "white")
        canvas.paste(portrait)
        canvas.paste(second, (portrait.width, 0))
        return np.asarray(canvas)

    return compose_photo


def test_pipeline_refuses_second_face_for_scoring_only(shared_directory, pipeline):
    image = decode_photo(shared_directory / "inputs/faults/two-faces.jpg")
    assert compute_eye_distance(pipeline.align_face(image).points) > 100
    with pytest.raises(UnusablePhotoError, match="several_faces"):
        pipeline.align_scorable_face(image)


@pytest.mark.parametrize("name", [OTHER_PORTRAIT, MORPH_OF_PORTRAIT])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_find_only_face_refuses_small_second_face(compose_photo, aligner, name, quarter_turns):
    image = np.rot90(compose_photo(name, 36), quarter_turns).copy()
    with pytest.raises(UnusablePhotoError, match="several_faces"):
        find_only_face(image, aligner)


def test_find_only_face_ignores_unscorable_second_face(compose_photo, aligner):
    image = compose_photo(OTHER_PORTRAIT, 15)
    assert np.array_equal(find_only_face(image, aligner), find_face(image, aligner))


def fade_image(image):
    return Image.blend(image.convert("L").convert("RGB"), Image.new("RGB", image.size, "lightblue"), 0.3)


@pytest.mark.parametrize(("eye_distance", "transform"), [(40, fade_image), (150, Image.Image.copy)])
def test_find_only_face_allows_copy_of_largest_face(compose_photo, aligner, eye_distance, transform):
    points = find_only_face(compose_photo(PORTRAIT, eye_distance, transform), aligner)
    assert compute_eye_distance(points) == pytest.approx(150, rel=0.1)


def test_find_only_face_uses_detections_of_plain_aligner(shared_directory, aligner):
    class PlainAligner:
        locate = aligner.locate

    with pytest.raises(UnusablePhotoError, match="several_faces"):
        find_only_face(decode_photo(shared_directory / "inputs/faults/two-faces.jpg"), PlainAligner())
