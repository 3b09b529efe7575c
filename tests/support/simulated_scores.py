"""Simulated scores, for tests and benchmarks of comparisons."""

import numpy as np

from grl_framework.evaluation.scores.table import ScoreColumns


def simulate_scores(
    rng,
    subject_count,
    photos_per_subject,
    morph_count,
    detector_count=2,
    has_subject_ids=True,
    common_std=0.5,
    detector_std=0.5,
    class_separation=2.0,
):
    """Return score columns, and the scores of `detector_count` equally accurate detectors.

    Per-subject effects are common to all detectors (`common_std`) or specific to one (`detector_std`).
    """
    first = np.r_[
        np.repeat(np.arange(subject_count), photos_per_subject), rng.integers(subject_count, size=morph_count)
    ]
    second = (first + rng.integers(1, subject_count, size=len(first))) % subject_count
    is_morph = np.arange(len(first)) >= subject_count * photos_per_subject

    def sample_effect(std):
        subject_effects = rng.normal(0, std, (2, subject_count))
        parent_effects = (subject_effects[1, first] + subject_effects[1, second]) / 2**0.5
        return np.where(is_morph, parent_effects, subject_effects[0, first]) + rng.normal(0, 0.5, len(first))

    common = class_separation * is_morph + sample_effect(common_std)
    scores = [common + sample_effect(detector_std) for _ in range(detector_count)]
    subject_ids = np.array([f"p{index}" if has_subject_ids else "" for index in range(subject_count)], object)

    def broadcast_text(text):
        return np.broadcast_to(np.array([text], object), len(first))

    columns = ScoreColumns(
        scores[0],
        is_morph,
        path=np.array(
            [f"{'morph' if morph else 'real'}/{index}.jpg" for index, morph in enumerate(is_morph)], object
        ),
        status=broadcast_text("ok"),
        attack=np.array(["", "opencv", "webmorph"], object)[is_morph * (1 + np.arange(len(first)) % 2)],
        test_set=broadcast_text("set"),
        condition=broadcast_text("original"),
        matched_to=broadcast_text(""),
        subject=subject_ids[first],
        subject2=np.where(is_morph, subject_ids[second], ""),
    )
    return columns, scores
