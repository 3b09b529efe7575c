"""Scores pairs under each condition. A condition changes the document and never the reference."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from grl_framework.evaluation.evaluation_sets import REFERENCE_COLUMN, EvaluationSet, get_morphing_tool
from grl_framework.evaluation.protocol.trials import EvaluationProtocol, Trial
from grl_framework.evaluation.results import PairEvidenceResults
from grl_framework.evaluation.scores.table import ScoredPhoto
from grl_framework.evaluation.summarise import summarise_scores
from grl_framework.faces.alignment import extract_network_input
from grl_framework.faces.cache import CachedFace
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin import Label, Sample
from grl_framework.plugin.attack_names import UNNAMED_ATTACK
from grl_framework.plugin.interfaces import Pixels
from grl_framework.progress import map_with_progress
from grl_framework.recipe.conditions import ORIGINAL_CONDITION
from grl_framework.screening.differential.pair_scorer import FeaturesOrError, PairScorer
from grl_framework.screening.results import DIFFERENT_PERSON, DOCUMENT_ROLE, REFERENCE_ROLE, PairResult

# Kind of evidence → its column in scores.csv, which is also its field in PairResult.
_EVIDENCE_COLUMNS = {"network": "network_score", "identity": "identity_score", "distance": "distance"}
_SAME_PHOTO_COLUMN = "same_photo"
_REFERENCE_CACHE_SIZE = 1024


@frozen
class PairProtocol(EvaluationProtocol):
    """A trial is a document, and gives one row for each pair that the document is in."""

    added_columns: ClassVar[Sequence[str]] = ()

    pair_scorer: PairScorer
    evaluation_sets: Sequence[EvaluationSet]

    def score_trials(self, trials: Sequence[Trial]) -> list[ScoredPhoto]:
        """Return the score rows. A matched document's rows are repeated for each attempt with that tool."""
        pairs: defaultdict[tuple[str, Path], list[tuple[Sample, Path]]] = defaultdict(list)
        attacks_by_tool: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for evaluation_set in self.evaluation_sets:
            for sample, reference in zip(evaluation_set.samples, evaluation_set.references, strict=True):
                pairs[evaluation_set.name, sample.path].append((sample, reference))
                if sample.label == Label.MORPH:
                    tool = get_morphing_tool(sample) or UNNAMED_ATTACK
                    attacks_by_tool[evaluation_set.name, tool].add(sample.attack or UNNAMED_ATTACK)
        extract_reference_features = lru_cache(_REFERENCE_CACHE_SIZE)(self._extract_reference_features)

        def score_trial(trial: Trial) -> list[ScoredPhoto]:
            document = self._extract_document_features(trial)
            attacks = sorted(attacks_by_tool[trial.test_set, trial.matched_to]) if trial.matched_to else [""]
            rows = []
            for sample, reference in pairs[trial.test_set, trial.photo.sample.path]:
                result = self.pair_scorer.score_features(document, extract_reference_features(reference))
                rows += [_build_score_row(trial, sample, result, attack) for attack in attacks]
            return rows

        rows_by_trial = map_with_progress(self.progress, "Scoring", score_trial, trials)
        return [row for rows in rows_by_trial for row in rows]

    def _prepare_original(self, sample: Sample) -> CachedFace:
        return self.cache.prepare_scorable_face(sample)

    def _prepare_reference(self, path: Path) -> CachedFace:
        return self.cache.prepare_face(Sample(path, Label.BONA_FIDE))

    def _load_thumbnail(self, trial: Trial, row: ScoredPhoto) -> Pixels:
        reference = self._prepare_reference(Path(dict(row.sample.extras)[REFERENCE_COLUMN]))
        reference_crop = extract_network_input(reference.load_face().image, self.cache.faces)
        return np.hstack([self._load_frame_and_crop(trial)[1], reference_crop])

    def _extract_document_features(self, trial: Trial) -> FeaturesOrError:
        if not trial.photo.is_usable:
            return UnusablePhotoError(trial.photo.status)
        frame, crop = self._load_frame_and_crop(trial)
        return self.pair_scorer.extract_features(frame, DOCUMENT_ROLE, crop)

    def _extract_reference_features(self, path: Path) -> FeaturesOrError:
        photo = self._prepare_reference(path)
        if not photo.is_usable:
            return UnusablePhotoError(photo.status)
        return self.pair_scorer.extract_features(photo.load_face().image, REFERENCE_ROLE)


def summarise_pair_evidence(rows: Sequence[ScoredPhoto]) -> PairEvidenceResults:
    """Return the results of each kind of evidence alone, from the rows of one `PairProtocol` test set."""
    extras = [dict(row.sample.extras) for row in rows]
    by_evidence = {}
    for kind, column in _EVIDENCE_COLUMNS.items():
        evidence_rows = [
            row if row.score is None else evolve(row, score=float(cells[column]))
            for row, cells in zip(rows, extras, strict=True)
        ]
        by_evidence[kind] = next(iter(summarise_scores(evidence_rows, None, {}).test_sets.values()), {})
    original_rows = [row for row in rows if row.condition == ORIGINAL_CONDITION]
    different_person_labels = [row.sample.label for row in original_rows if row.decision_override]
    return PairEvidenceResults(
        by_evidence,
        different_person_counts={label.name.lower(): different_person_labels.count(label) for label in Label},
        same_photo_count=sum(bool(dict(row.sample.extras)[_SAME_PHOTO_COLUMN]) for row in original_rows),
    )


def _build_score_row(trial: Trial, sample: Sample, result: PairResult, matched_to: str) -> ScoredPhoto:
    cells = dict(sample.extras)
    for column in _EVIDENCE_COLUMNS.values():
        value = getattr(result, column)
        cells[column] = "" if value is None else repr(float(value))
    cells[_SAME_PHOTO_COLUMN] = "yes" if result.same_photo else ""
    return ScoredPhoto(
        test_set=trial.test_set,
        condition=trial.condition,
        sample=evolve(sample, extras=tuple(cells.items())),
        score=result.score,
        status=result.status,
        matched_to=matched_to,
        decision_override=DIFFERENT_PERSON if result.decision == DIFFERENT_PERSON else "",
    )
