"""Score rows and score files for the tests of evaluation and reporting."""

from pathlib import Path

import numpy as np
from attrs import evolve

from grl_framework.evaluation.scores.table import ScoredPhoto, format_scores_csv
from grl_framework.metrics.detection import compute_metrics
from grl_framework.metrics.threshold import Threshold
from grl_framework.plugin import Label, Sample
from tests.support.simulated_scores import simulate_scores

THRESHOLD = Threshold(0.5, 0.05, 19, 0.001, 0.18)
COLUMNS, (SCORES_A, SCORES_B) = simulate_scores(
    np.random.default_rng(0), subject_count=40, photos_per_subject=2, morph_count=80
)
WORSE_SCORES = SCORES_A - 1.5 * COLUMNS.is_morph


def build_rows(scores, attack="", subject_ids=None, test_set="set", condition="original", matched_to=""):
    """Return morph rows if `attack` is given, and else bona fide rows. A None score means no_face."""
    label = Label.MORPH if attack else Label.BONA_FIDE
    return [
        ScoredPhoto(
            test_set,
            condition,
            Sample(Path(f"{attack}{index}.jpg"), label, attack, *(subject_ids[index] if subject_ids else ())),
            score,
            "no_face" if score is None else "ok",
            matched_to,
        )
        for index, score in enumerate(scores)
    ]


def compute_eer(scores, rows=COLUMNS.row_indices):
    """Return the D-EER of `scores`, which has one value for each row of `COLUMNS`, on `rows`."""
    is_morph = COLUMNS.is_morph[rows]
    return compute_metrics(scores[rows[~is_morph]], scores[rows[is_morph]]).eer


def write_score_file(path, scores, /, rows=COLUMNS.row_indices, **columns):
    """Write `rows` of `COLUMNS`, with `scores` and any replaced `columns`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = format_scores_csv(evolve(COLUMNS, score=scores, **columns).take_rows(rows), None)
    path.write_text(text, newline="")
    return path
