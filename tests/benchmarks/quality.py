"""Error rates on degraded photos, for choosing the quality limits.

Usage: python -m tests.benchmarks.quality DETECTOR LABELLED_SET... [--count N] [--degradation NAME=LEVEL,...]
"""

import argparse
import csv
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from attrs import asdict

from grl_framework import Detector
from grl_framework.data.index import list_labelled_samples
from grl_framework.faces.alignment import compute_eye_distance, extract_network_input
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.quality import measure_quality
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.metrics.roc import compute_error_curve
from grl_framework.plugin import Context, Label
from grl_framework.plugin.discovery import discover
from grl_framework.screening.scorer import score_batch
from tests.support.degradations import DEGRADATIONS, downscale_image

MIN_EYE_DISTANCE, MAX_EYE_DISTANCE = 45, 100  # in pixels, before any degradation


def iterate_photos(path, count, pipeline):
    """Yield (label, image, points) for up to `count` evenly spaced photos of each class."""
    samples = list_labelled_samples(path, discover(), Context())
    for label in Label:
        class_samples = [sample for sample in samples if sample.label == label]
        for sample in class_samples[:: max(1, len(class_samples) // count)][:count]:
            with suppress(UnusablePhotoError):
                image = decode_photo(sample.path)
                points = pipeline.align_face(image).points
                scale = min(1, MAX_EYE_DISTANCE / compute_eye_distance(points))
                if compute_eye_distance(points) >= MIN_EYE_DISTANCE:
                    yield label, downscale_image(image, points, MAX_EYE_DISTANCE), points * scale


def score_without_limits(image, detector):
    """Return the score, status and quality metrics of `image`; only the status if it has no face."""
    pipeline = detector.pipeline
    try:
        face = pipeline.align_face(image)
    except UnusablePhotoError as error:
        return {"status": error.status}
    quality = measure_quality(image, face.points, face.frame, pipeline.faces)
    [score] = score_batch(detector.scorer, [extract_network_input(face.frame, pipeline.faces)])
    return {"status": quality.find_failure() or "ok", "score": score, **asdict(quality)}


def format_error_rates(rows, threshold):
    """Return the error rates with the limits off, and the fraction of photos that the limits refuse."""
    refused = f"refused {np.mean([row['status'] != 'ok' for row in rows]):4.0%}"
    bona_fide, morphs = (
        np.array([row["score"] for row in rows if row["label"] == label and "score" in row])
        for label in Label
    )
    if not len(bona_fide) or not len(morphs):
        return refused
    bpcer, apcer = compute_error_curve(bona_fide, morphs)
    return (
        f"D-EER {np.interp(0, bpcer - apcer, bpcer):4.0%}  BPCER {np.mean(bona_fide > threshold):4.0%}  "
        f"APCER {np.mean(morphs <= threshold):4.0%}  {refused}"
    )


def list_degradations(specifications):
    """Return (function, level) pairs for NAME=LEVEL,... specifications; all of DEGRADATIONS for none."""
    if not specifications:
        return [(function, level) for function, levels in DEGRADATIONS.items() for level in levels]
    function_by_name = {function.__name__: function for function in DEGRADATIONS}
    return [
        (function_by_name[name], float(level))
        for name, _, levels in (specification.partition("=") for specification in specifications)
        for level in levels.split(",")
    ]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector")
    parser.add_argument("labelled_sets", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=20, help="photos per class and set")
    parser.add_argument("--degradation", action="append", help="such as blur_image=0.02,0.03")
    parser.add_argument("--out", type=Path, help="a CSV file for every photo's score and quality metrics")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    detector = Detector.load(arguments.detector, "cpu")
    photos_by_set = {
        path: list(iterate_photos(path, arguments.count, detector.pipeline))
        for path in arguments.labelled_sets
    }
    all_rows = []
    for degrade_image, level in [(None, None), *list_degradations(arguments.degradation)]:
        name = f"{degrade_image.__name__} {level}" if degrade_image else "original"
        rows_by_set = defaultdict(list)
        for path, photos in photos_by_set.items():
            for label, image, points in photos:
                degraded_image = degrade_image(image, points, level) if degrade_image else image
                row = {"degradation": name, "set": path, "label": int(label)}
                rows_by_set[path].append(row | score_without_limits(degraded_image, detector))
        rows_by_set["all sets"] = [row for rows in rows_by_set.values() for row in rows]
        all_rows += rows_by_set["all sets"]
        for path, rows in rows_by_set.items():
            print(f"{name:24} {format_error_rates(rows, detector.threshold.value)}  {path}", flush=True)
    if arguments.out:
        with arguments.out.open("w", newline="") as file:
            writer = csv.DictWriter(file, max(all_rows, key=len))
            writer.writeheader()
            writer.writerows(all_rows)


if __name__ == "__main__":
    main()
