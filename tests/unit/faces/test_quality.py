import attrs
import pytest

from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin import Context, Label
from grl_plugins.conditions.photo_conditions import (
    GreyscaleCondition,
    PassportChipCondition,
    SharpeningCondition,
)
from tests.support import degradations


@pytest.fixture(scope="module")
def portrait(shared_directory, pipeline):
    photo = decode_photo(shared_directory / "inputs/plain.png")
    return photo, pipeline.align_face(photo).points


def get_status(photo, pipeline):
    try:
        pipeline.extract_crop(photo)
    except UnusablePhotoError as error:
        return error.status
    return "ok"


@pytest.mark.parametrize(
    ("name", "status"),
    [("profile.jpg", "face_turned"), ("three-quarter.jpg", "face_turned"), ("fax.png", "too_few_tones")],
)
def test_quality_refuses_real_unscorable_photo(shared_directory, pipeline, name, status):
    assert get_status(shared_directory / "inputs" / name, pipeline) == status


@pytest.mark.parametrize(
    ("degrade_image", "mild", "severe", "status"),
    [
        (degradations.downscale_image, 32, 21, "face_too_small"),
        (degradations.upscale_thumbnail, 40, 12, "too_blurred"),
        (degradations.blur_image, 0.01, 0.045, "too_blurred"),
        (degradations.crop_vertically, 0.8, 0.45, "face_cut_off"),
        (degradations.crop_horizontally, 0.7, 0.25, "face_cut_off"),
        (degradations.darken_image, 0.5, 0.25, "too_dark"),
        (degradations.overexpose_image, 1.1, 1.8, "too_bright"),
        (degradations.posterise_image, 32, 4, "too_few_tones"),
        (degradations.dither_image, 256, 8, "too_few_tones"),
        (degradations.add_sensor_noise, 4, 48, "too_noisy"),
    ],
)
def test_quality_refuses_only_severe_degradation(pipeline, portrait, degrade_image, mild, severe, status):
    assert [get_status(degrade_image(*portrait, level), pipeline) for level in (mild, severe)] == [
        "ok",
        status,
    ]


@pytest.mark.parametrize("part", ["eyes", "mouth"])
def test_quality_refuses_covered_face(pipeline, portrait, part):
    photo, points = portrait
    with pytest.raises(UnusablePhotoError, match="face_covered"):
        pipeline.align_scorable_face(degradations.occlude_face(photo, points, part), points)


@pytest.mark.parametrize("condition", [GreyscaleCondition, PassportChipCondition, SharpeningCondition])
def test_quality_accepts_issuer_processing(pipeline, portrait, condition):
    altered = condition(None, Context()).alter_photo(*portrait, Label.BONA_FIDE, None)
    assert get_status(altered, pipeline) == "ok"


@pytest.mark.parametrize(("crop_size", "eye_distance"), [(32, 0.33), (512, 0.7), (800, 0.1)])
def test_quality_is_independent_of_crop(pipeline, portrait, registries, crop_size, eye_distance):
    faces = attrs.evolve(pipeline.faces, crop_size=crop_size, eye_distance=eye_distance)
    other_pipeline = FacePipeline(faces, registries, Context())
    photos = portrait[0], degradations.blur_image(*portrait, 0.045)
    assert [get_status(photo, other_pipeline) for photo in photos] == ["ok", "too_blurred"]


def test_quality_accepts_ordinary_and_synthetic_portraits(shared_directory, pipeline, synthetic_samples):
    sources = ("congress/2015", "Congress-Morphs/morph_spliced", "portraits", "FRLL-Morphs")
    photos = [
        path
        for source in sources
        for path in sorted((shared_directory / "faces" / source).rglob("*.jpg"))[::60]
    ]
    assert len(photos) > 20
    assert {
        get_status(path, pipeline) for path in photos + [sample.path for sample in synthetic_samples]
    } == {"ok"}
