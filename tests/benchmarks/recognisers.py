"""The dlib recogniser against dlib itself: speed, and the verification error of each crop."""

import numpy as np

from grl_framework.data.audit.face_matches import FaceIndex
from grl_framework.faces.alignment import find_face, get_frame_points, warp_to_frame
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.recognition import compute_distance_matrix, measure_threshold
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin import Context, Kind, Label, NoOptions, Sample
from grl_framework.plugin.discovery import discover
from grl_framework.recipe.loader import load_recipe
from tests.benchmarks.timing import (
    FACES_DIRECTORY,
    BenchmarkSkippedError,
    measure_median_seconds,
    print_speedup,
    use_single_thread,
)
from tests.support.dlib_reference import DlibReference, find_dlib_models

DUPLICATE_DISTANCE = 0.2  # below this, two photos count as one capture session


def _build_recogniser():
    return discover().get(Kind.RECOGNISER, "dlib").build(NoOptions(), Context(weights=find_dlib_models()))


def _load_portraits(faces, limit=None):
    paths = sorted((FACES_DIRECTORY / "congress").glob("*/*.jpg"))[:limit]
    if not paths:
        raise BenchmarkSkippedError(f"no congress under {FACES_DIRECTORY}; set GRL_FACES")
    aligner = faces.aligner.build(discover(), Context())
    for path in paths:
        image = decode_photo(path)
        try:
            yield path, image, find_face(image, aligner)
        except UnusablePhotoError:
            continue


def benchmark_speed(_work_directory):
    """Times the embedding of a located face, on one thread."""
    photos, jobs = (
        list(_load_portraits(load_recipe("demo").faces, 10)),
        (DlibReference().embed, _build_recogniser().embed),
    )
    with use_single_thread():
        baseline_seconds, grl_seconds = measure_median_seconds(
            *(lambda embed=embed: [embed(image, points) for _, image, points in photos] for embed in jobs),
            rounds=3,
        )
    print_speedup(
        "Embedding a face, against dlib", baseline_seconds / len(photos), grl_seconds / len(photos), 4
    )


def benchmark_accuracy(_work_directory):
    faces, reference, recogniser = load_recipe("grl_open").faces, DlibReference(), _build_recogniser()
    embedders = {
        "dlib's own crop": lambda image, points: recogniser.embed_crop(reference.crop(image, points)),
        "from the photo": recogniser.embed,
        "from the frame": lambda image, points: recogniser.embed(
            warp_to_frame(image, points, faces), get_frame_points(faces)
        ),
    }
    embeddings_by_path = {
        path: [embed(image, points) for embed in embedders.values()]
        for path, image, points in _load_portraits(faces)
    }
    subject_ids, embeddings_by_method = (
        np.array([path.stem for path in embeddings_by_path]),
        np.array(list(embeddings_by_path.values())).swapaxes(0, 1),
    )
    is_mated = np.triu(subject_ids[:, None] == subject_ids, 1) & (
        compute_distance_matrix(embeddings_by_method[0], embeddings_by_method[0]) > DUPLICATE_DISTANCE
    )
    print(
        f"{len(subject_ids)} photos of {len(set(subject_ids))} subjects; "
        f"{is_mated.sum()} with two capture sessions"
    )
    for name, embeddings in zip(embedders, embeddings_by_method, strict=True):
        mated_distances = compute_distance_matrix(embeddings, embeddings)[is_mated]
        thresholds = {
            rate: measure_threshold(embeddings, subject_ids, rate) for rate in recogniser.thresholds
        }
        cells = (
            f"FMR {rate:g}: {threshold:.4f}, {(mated_distances >= threshold).sum()} missed"
            for rate, threshold in thresholds.items()
        )
        print(f"{name:16}", "; ".join(cells))

    index = FaceIndex(
        dict(zip(embeddings_by_path, embeddings_by_method[1], strict=True)),
        recogniser.thresholds[0.0001],
        0.0001,
    )
    years = [
        [Sample(path, Label.BONA_FIDE) for path in embeddings_by_path if path.parent.name == year]
        for year in ("2015", "2024")
    ]
    matches = index.find_matches(*years)
    for title, is_same_subject in (("same subject", True), ("impostors", False)):
        selected = [
            match for match in matches if (match.first.path.stem == match.second.path.stem) == is_same_subject
        ]
        probable = sum(match.is_probable for match in selected)
        print(f"2024 against 2015, {title}: {len(selected)} matches, {probable} probable")
    print(f"{len(subject_ids) - len(set(subject_ids))} subjects are in both years")
