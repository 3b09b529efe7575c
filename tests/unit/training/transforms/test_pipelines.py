import attrs
import numpy as np
import pytest
import torch

from grl_framework.plugin.image_ops import apply_on_host, to_pixels
from grl_framework.recipe.schema import AugmentConfig, CaptureConfig
from grl_framework.training.data.render_plan import RenderPlanBuilder
from grl_framework.training.transforms.pipelines import (
    build_capture_pipeline,
    build_view_pipeline,
    resample_noise,
    sample_pipeline,
)
from tests.support.images import compute_mean_difference, generate_textured_image
from tests.support.minimal_recipe import load_minimal_recipe
from tests.support.opencv_augmentations import sample_training_view

FACES = load_minimal_recipe("faces.size=48", "faces.crop_size=64").faces
FRAME = generate_textured_image(FACES.frame_size)
VIEW_TRANSFORMS = {
    "rescale": "RandomRescale",
    "tone": "RandomToneCurve",
    "colour": "ColourJitter",
    "retouch": "RandomRetouch",
    "print_scan": "RandomPrintScan",
    "sharpen": "RandomSharpness",
    "blur": "RandomSharpness",
    "noise": "RandomNoise",
    "greyscale": "RandomGreyscale",
    "jpeg2000": "RandomCompression",
    "jpeg": "RandomCompression",
    "thumbnail": "RandomThumbnail",
}
CAPTURE_TRANSFORMS = {
    **{key: VIEW_TRANSFORMS[key] for key in ("rescale", "retouch", "print_scan", "sharpen", "blur", "jpeg")},
    "lighting": "RandomLighting",
    "noise": "RandomSensorNoise",
}


def list_sampled_names(transforms):
    sampled = sample_pipeline(transforms, FACES.frame_size, np.random.default_rng(0))
    return [type(transform).__name__ for transform, _ in sampled]


def render_views(transforms, seeds):
    builder, outputs = RenderPlanBuilder(transforms, FACES.frame_size), []
    for seed in seeds:
        image = builder.load_frame(0)
        for transform, parameters in sample_pipeline(transforms, image.size, np.random.default_rng(seed)):
            image = builder.add_operation(transform, parameters, image)
        outputs.append(image)
    frames = torch.tensor(FRAME[None])
    return to_pixels(
        builder.build(outputs).render(transforms, lambda rows: frames[rows], torch.device("cpu"))
    )


@pytest.mark.parametrize(("key", "name"), VIEW_TRANSFORMS.items())
def test_view_pipeline_enables_the_transform_of_each_key(key, name):
    augment = AugmentConfig(**dict.fromkeys(VIEW_TRANSFORMS, 0) | {key: 1})
    assert list_sampled_names(build_view_pipeline(FACES, augment)) == ["RandomCrop", name, "Resize"]


@pytest.mark.parametrize(("key", "name"), CAPTURE_TRANSFORMS.items())
def test_capture_pipeline_enables_the_transform_of_each_key(key, name):
    capture = CaptureConfig(**dict.fromkeys(CAPTURE_TRANSFORMS, 0) | {key: 1})
    assert list_sampled_names(build_capture_pipeline(FACES, capture)) == [name, "Resize"]


@pytest.mark.parametrize(
    "transforms",
    [
        build_view_pipeline(FACES, AugmentConfig(**dict.fromkeys(VIEW_TRANSFORMS, 0.5))),
        build_capture_pipeline(FACES, CaptureConfig(**dict.fromkeys(CAPTURE_TRANSFORMS, 0.5))),
    ],
    ids=["view", "capture"],
)
def test_pipeline_image_does_not_depend_on_its_batch(transforms):
    errors = [
        compute_mean_difference(image, render_views(transforms, [seed])[0])
        for seed, image in enumerate(render_views(transforms, range(32)))
    ]
    # A kernel's rounding can depend on the batch size, and can move a JPEG coefficient to the next step.
    assert np.median(errors) < 0.001
    assert max(errors) < 0.2


def test_view_pipeline_has_the_statistics_of_the_opencv_pipeline():
    augment = attrs.evolve(AugmentConfig(**dict.fromkeys(VIEW_TRANSFORMS, 0.3)), print_scan=0)
    actual = render_views(build_view_pipeline(FACES, augment), range(200)).astype(float)
    rng = np.random.default_rng(0)
    expected = np.array([sample_training_view(FRAME, FACES, augment, rng) for _ in range(200)], float)
    for axis in (2, 3):  # the horizontal gradient, and the saturation
        actual_mean, expected_mean = (
            np.abs(np.diff(views, axis=axis)).mean() for views in (actual, expected)
        )
        assert actual_mean == pytest.approx(expected_mean, rel=0.15)
    assert actual.mean() == pytest.approx(expected.mean(), abs=5)


def test_resample_noise_keeps_the_noise_level_and_changes_the_noise():
    capture = CaptureConfig(**dict.fromkeys(CAPTURE_TRANSFORMS, 0) | {"noise": 1})
    rng, grey = np.random.default_rng(0), np.full_like(FRAME, 128)
    sampled = sample_pipeline(build_capture_pipeline(FACES, capture), len(grey), rng)
    first, second = (
        apply_on_host(*pipeline[0], grey) for pipeline in (sampled, resample_noise(sampled, rng))
    )
    assert first.std() == pytest.approx(second.std(), rel=0.02)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.1
