"""Contract checks for the kinds of component that need no torch, except morphers."""

from pathlib import Path
from typing import Any

import numpy as np

from grl_framework.plugin.components import Context
from grl_framework.plugin.contracts.assertions import ContractError, assert_contract
from grl_framework.plugin.contracts.synthetic_faces import create_synthetic_face, is_unmodified
from grl_framework.plugin.geometry import five_points
from grl_framework.plugin.interfaces import CropCondition, PhotoCondition, Pixels
from grl_framework.plugin.samples import Label, Sample


def check_dataset(dataset: Any, _context: Context, path: Path | None) -> None:
    assert_contract(path is not None, "checking a dataset needs `example`, a path that contains one")
    assert_contract(isinstance(dataset.layout, str) and dataset.layout, "`layout` must be a non-empty string")
    assert_contract(isinstance(dataset.recognises(path), bool), "`recognises` must return a bool")
    samples = list(dataset.samples(path))
    assert_contract(
        samples and all(isinstance(sample, Sample) for sample in samples), "`samples` must yield `Sample`s"
    )
    assert_contract(samples == list(dataset.samples(path)), "`samples` must yield the same order every time")
    assert_contract(len({sample.path for sample in samples}) == len(samples), "no path may be listed twice")
    for sample in samples:
        assert_contract(sample.path.is_file(), f"each path must be a file, but {sample.path} is not")
        assert_contract(
            sample.label == Label.MORPH or not sample.subject2,
            f"only a morph may have `subject2`, but the bona fide {sample.path} has it",
        )


def check_aligner(aligner: Any, _context: Context, photo: Pixels | None) -> None:
    assert_contract(photo is not None, "checking an aligner needs `example`, an RGB array with one face")
    for size in (1, 64):
        assert_contract(
            aligner.locate(np.zeros((size, size, 3), np.uint8)) == [],
            "`locate` must return [] for a blank image",
        )
    detections = aligner.locate(photo)
    assert_contract(
        detections and detections[0].points.shape == (5, 2),
        "`locate` must detect the face in `example`, with points of shape (5, 2)",
    )
    x, y = detections[0].points.T
    assert_contract(x[0] < x[1] and x[3] < x[4], "the image's left eye and mouth corner must come first")
    assert_contract(y[:2].max() < y[2] < y[3:].min(), "the points must be in the order eyes, nose, mouth")


def check_recogniser(recogniser: Any, _context: Context, _example: None) -> None:
    assert_contract(
        isinstance(recogniser.identity, str) and recogniser.identity, "`identity` must be a non-empty string"
    )
    rates = sorted(recogniser.thresholds)
    distances = [recogniser.thresholds[rate] for rate in rates]
    assert_contract(
        all(0 < rate < 1 for rate in rates), f"the keys of `thresholds` must be rates in (0, 1), not {rates}"
    )
    assert_contract(distances == sorted(distances), "`thresholds` must increase with the false match rate")
    face, other_face = create_synthetic_face(1), create_synthetic_face(2)
    points = five_points(face.landmarks)
    embedding, other, repeated = (
        recogniser.embed(image, points) for image in (face.image, other_face.image, face.image)
    )
    assert_contract(
        embedding.ndim == 1 and embedding.dtype == np.float32,
        f"an embedding must be a float32 vector, not {embedding.dtype} {embedding.shape}",
    )
    assert_contract(
        embedding.shape == other.shape and np.isfinite(embedding).all(),
        "embeddings must be finite and of equal width",
    )
    assert_contract(np.allclose(embedding, repeated, atol=1e-5), "the same face must give the same embedding")
    assert_contract(not np.array_equal(embedding, other), "different faces must give different embeddings")
    shifted_image = np.pad(face.image, ((0, 0), (64, 0), (0, 0)), "edge")
    shifted = recogniser.embed(shifted_image, points + np.array([64, 0]))
    assert_contract(
        np.linalg.norm(shifted - embedding) < np.linalg.norm(other - embedding) / 2,
        "`embed` must use the face at `points`",
    )
    assert_contract(is_unmodified(face, 1), "the image must not be modified")


def check_condition(condition: Any, _context: Context, _example: None) -> None:
    is_photo_condition = isinstance(condition, PhotoCondition)
    assert_contract(
        is_photo_condition != isinstance(condition, CropCondition),
        "a condition must define exactly one of `alter_photo` and `alter_crop`",
    )
    face = create_synthetic_face(1)

    def apply_condition(label: Label) -> Any:
        rng = np.random.default_rng(0)
        if is_photo_condition:
            return condition.alter_photo(face.image, five_points(face.landmarks), label, rng)
        return condition.alter_crop(face.image, label, rng)

    images = {label: apply_condition(label) for label in Label}
    for label, image in images.items():
        assert_contract(
            image.dtype == np.uint8 and image.shape[2:] == (3,),
            f"the result must be uint8 (height, width, 3), not {image.dtype} {image.shape}",
        )
        assert_contract(is_photo_condition or image.shape[0] == image.shape[1], "a crop must stay square")
        assert_contract(np.array_equal(image, apply_condition(label)), "all randomness must come from `rng`")
    assert_contract(is_unmodified(face, 1), "the image must not be modified in place")
    assert_contract(
        not all(np.array_equal(image, face.image) for image in images.values()),
        "the result must differ from the input for at least one label",
    )


def check_scorer(scorer: Any, _context: Context, _example: None) -> None:
    assert_contract(32 <= scorer.size <= 2048, f"`size` must be between 32 and 2048, not {scorer.size}")
    assert_contract(
        0.1 <= scorer.eye_distance <= 0.7,
        f"`eye_distance` must be between 0.1 and 0.7, not {scorer.eye_distance}",
    )
    crops = [create_synthetic_face(seed, scorer.size).image for seed in range(3)]
    scores = list(scorer.score(crops))
    assert_contract(len(scores) == 3, f"`score` must return one score per crop, not {len(scores)} for 3")
    assert_contract(all(0 <= score <= 1 for score in scores), f"scores must be in [0, 1], not {scores}")
    assert_contract(
        abs(scorer.score(crops[1:2])[0] - scores[1]) < 1e-3, "a crop's score must be independent of its batch"
    )


def check_command(command: Any, _context: Context, _example: None) -> None:
    import typer

    assert_contract(callable(command), "a command must be a function or a `typer.Typer`")
    if not isinstance(command, typer.Typer):
        function, command = command, typer.Typer()
        command.command()(function)
    try:
        typer.main.get_command(command)
    except Exception as error:
        raise ContractError(f"Typer must support the command's parameters: {error}") from error
