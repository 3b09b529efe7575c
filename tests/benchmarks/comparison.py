"""`grl compare` on two files of a million rows, against pandas and scikit-learn."""

import numpy as np
from attrs import evolve

from grl_framework.evaluation.comparison import compare_detectors
from grl_framework.evaluation.scores.sources import read_detector_scores
from grl_framework.evaluation.scores.table import format_scores_csv
from tests.benchmarks.timing import measure_median_seconds, print_speedup
from tests.support.simulated_scores import simulate_scores

_REPLICATE_COUNT, _BASELINE_REPLICATE_COUNT = 300, 10  # the baseline's time is extrapolated


def write_score_files(work_directory):
    """Write two files of 50,000 subjects and two attacks. The second has another row order."""
    rng = np.random.default_rng(0)
    photos, scores = simulate_scores(rng, subject_count=50_000, photos_per_subject=10, morph_count=500_000)
    paths = [work_directory / "a.csv", work_directory / "b.csv"]
    for path, detector_scores, order in zip(
        paths, scores, (photos.row_indices, rng.permutation(photos.row_indices)), strict=True
    ):
        path.write_text(
            format_scores_csv(evolve(photos, score=detector_scores).take_rows(order), None), newline=""
        )
    return paths


def benchmark_comparison(work_directory):
    import pandas
    from sklearn.metrics import roc_curve

    paths, rng = write_score_files(work_directory), np.random.default_rng(0)

    def join_with_pandas():
        left, right = (pandas.read_csv(path, low_memory=False) for path in paths)
        joined = left.merge(right[["path", "score"]], on="path")
        codes, subject_ids = pandas.factorize(pandas.concat([joined.subject, joined.subject2]))
        return joined, (joined.label == "morph").to_numpy(), codes.reshape(2, -1), len(subject_ids)

    joined, is_morph, (first, second), subject_count = join_with_pandas()

    def bootstrap_with_sklearn():
        for _ in range(_BASELINE_REPLICATE_COUNT):
            resampled = rng.integers(subject_count, size=subject_count)
            counts = np.r_[np.bincount(resampled, minlength=subject_count), 1]
            for scores in (joined.score_x, joined.score_y):
                bpcer, detection_rate, _ = roc_curve(
                    is_morph, scores, sample_weight=counts[first] * counts[second]
                )
                np.interp(0, bpcer + detection_rate - 1, bpcer)

    join_seconds, bootstrap_seconds, grl_seconds = measure_median_seconds(
        join_with_pandas,
        bootstrap_with_sklearn,
        lambda: compare_detectors(read_detector_scores(paths)),
        rounds=1,
        warm_up=False,
    )
    print_speedup(
        "Comparing two files of a million rows",
        join_seconds + bootstrap_seconds * _REPLICATE_COUNT / _BASELINE_REPLICATE_COUNT,
        grl_seconds,
        2,
    )
