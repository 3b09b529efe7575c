import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.duplicates import (
    SIGNATURE_BYTES,
    PhotoIdentity,
    PhotoSet,
    extract_face_detail,
    is_duplicate_face,
)

LONDON_DIRECTORY = "faces/FRLL-Morphs/facelab_london/raw"


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def crop_image(image):
    return image.crop((image.width // 8, image.height // 11, image.width * 0.92, image.height * 0.86))


COPY_TRANSFORMS = {
    "jpeg": lambda image: encode_image(image, "JPEG", quality=50),
    "png": lambda image: encode_image(image, "PNG"),
    "resized": lambda image: ImageOps.scale(image, 0.6),
    "mirrored": ImageOps.mirror,
    "cropped": crop_image,
    "combined": lambda image: encode_image(ImageOps.scale(ImageOps.mirror(crop_image(image)), 0.7), "JPEG"),
}


@pytest.fixture(scope="module")
def identify_photo(pipeline):
    def identify_photo(photo):
        frame = pipeline.align_face(decode_photo(photo)).frame
        return PhotoIdentity(face_detail=extract_face_detail(frame, pipeline.faces))

    return identify_photo


@pytest.fixture(scope="module")
def studio_paths(shared_directory):
    return sorted((shared_directory / "faces/congress/2015").glob("B*.jpg"))[:12]


@pytest.fixture(scope="module")
def studio_set(studio_paths, identify_photo):
    """The first 8 of `studio_paths`, after serialisation."""
    return PhotoSet.from_bytes(*PhotoSet.from_identities(map(identify_photo, studio_paths[:8])).to_bytes())


@pytest.mark.parametrize("transform_name", COPY_TRANSFORMS)
def test_photo_set_contains_copy(studio_set, studio_paths, identify_photo, transform_name):
    for path in studio_paths[:3]:
        assert identify_photo(COPY_TRANSFORMS[transform_name](Image.open(path))) in studio_set


def test_photo_set_excludes_other_photos_of_one_studio(studio_set, studio_paths, identify_photo):
    assert not [path for path in studio_paths[8:] if identify_photo(path) in studio_set]


def test_photo_set_without_signatures_matches_by_digest():
    photo_set = PhotoSet.from_bytes(b"12345678abcdefgh")
    assert PhotoIdentity(b"abcdefgh") in photo_set
    assert PhotoIdentity(b"87654321", source_digest=b"12345678") in photo_set
    assert PhotoIdentity(b"87654321", np.ones((80, 80), np.int8)) not in photo_set
    assert PhotoIdentity() not in photo_set


def test_photo_set_rejects_truncated_signatures():
    with pytest.raises(ValueError, match="reshape"):
        PhotoSet.from_bytes(b"", bytes(SIGNATURE_BYTES + 1))


def test_photo_set_ignores_face_without_detail(synthetic_samples, identify_photo):
    photo_set = PhotoSet.from_identities([identify_photo(synthetic_samples[0].path)])
    assert identify_photo(ImageOps.mirror(Image.open(synthetic_samples[0].path))) in photo_set
    assert PhotoIdentity(face_detail=np.zeros((80, 80), np.int8)) not in photo_set


def test_face_signature_is_uncorrelated_between_subjects(studio_set):
    """Bits that followed the shared face structure would allow a reconstruction."""
    bits = np.unpackbits(np.frombuffer(studio_set.to_bytes()[1], np.uint8)).reshape(8, 256)
    assert (bits[:, None] == bits)[np.triu_indices(8, 1)].mean() < 0.53


@pytest.mark.parametrize("subject_id", ["001", "003", "005"])
def test_is_duplicate_face_rejects_second_exposure(shared_directory, identify_photo, subject_id):
    neutral, smiling = map(identify_photo, (shared_directory / LONDON_DIRECTORY).rglob(f"{subject_id}_*.jpg"))
    assert not is_duplicate_face(neutral.face_detail, smiling.face_detail)


def test_is_duplicate_face_rejects_morph_of_photo(shared_directory, identify_photo):
    directory = shared_directory / "faces/Congress-Morphs"
    photo = identify_photo(directory / "bonafide/2015/A000055.jpg")
    morph = identify_photo(directory / "morph_spliced/2015/A000055_W000814.jpg")
    assert not is_duplicate_face(photo.face_detail, morph.face_detail)
