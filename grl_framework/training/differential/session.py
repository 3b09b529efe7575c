"""Fits a `PairStage` from a run's training faces and its trained network."""

import base64
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from attrs import evolve

from grl_framework.errors import GrlError
from grl_framework.faces.alignment import extract_network_input, get_frame_points
from grl_framework.faces.cache import CachedFace
from grl_framework.metrics.roc import Array
from grl_framework.metrics.threshold import compute_min_sample_count
from grl_framework.model.recogniser_quantisation import quantise_recogniser
from grl_framework.plugin import Context, Label
from grl_framework.plugin.image_ops import to_pixels
from grl_framework.plugin.interfaces import Embedding, Pixels, Recogniser
from grl_framework.plugin.networks import GraphRecogniser
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress
from grl_framework.recipe.schema import Recipe
from grl_framework.screening.differential.fusion import score_to_logit
from grl_framework.screening.differential.identity import embed_with_flip
from grl_framework.screening.differential.stage import PairSettings, PairStage
from grl_framework.screening.scorer import LogitScorer, logit_to_score, score_faces
from grl_framework.training.data.parents import get_subject_id
from grl_framework.training.data.preparation import (
    TrainingData,
    TrainingFaces,
    build_validation_planner,
)
from grl_framework.training.data.renderer import PairRenderer
from grl_framework.training.differential.fitting import (
    cross_validate_log_ratios,
    estimate_pair_threshold,
    fit_identity_model,
)
from grl_framework.training.differential.morph_embeddings import build_embedding_set, build_online_sources
from grl_framework.training.differential.subjects import embed_subjects
from grl_framework.training.platt_scaling import fit_platt_scaler

MIN_SUBJECT_COUNT = 16  # with a mated pair
_QUANTISATION_CHECK_FACE_COUNT = 24


class PairStageTrainer:
    """Construct it before the network trains: the constructor checks every precondition of `fit`."""

    def __init__(
        self,
        recipe: Recipe,
        faces: TrainingFaces,
        data: TrainingData,
        get_recogniser: Callable[[], Recogniser],
        registries: Registries,
        context: Context,
        progress: Progress,
    ) -> None:
        self._recipe, self._faces, self._progress = recipe, faces, progress
        self._device, self._cache_directory = torch.device(context.device), context.personal_cache
        self._points = get_frame_points(recipe.faces)
        self._morph_sources = build_online_sources(recipe, faces.parents, registries, context)
        self._validation_planner = data.validation
        if (validation_count := len(faces.validation_parents.by_subject)) < 2:
            raise GrlError(
                f"differential: needs 2 validation subjects, but data.validation ({recipe.data.validation}) "
                f"gives {validation_count}"
            )
        if not self._validation_planner.has_both_classes():
            sources = [evolve(source, parents=faces.validation_parents) for source in self._morph_sources]
            self._validation_planner = build_validation_planner(recipe, faces, sources)
        recogniser = get_recogniser()
        if not isinstance(recogniser, GraphRecogniser):
            raise GrlError(
                f"differential: the recogniser {recipe.recogniser.use!r} cannot be stored in a detector; "
                "use a GraphRecogniser, such as dlib or onnx"
            )
        by_subject = list(faces.parents.by_subject.values())[:_QUANTISATION_CHECK_FACE_COUNT]
        frames = [photos[0].load_face().image for photos in by_subject]
        self._recogniser = quantise_recogniser(recogniser, frames, self._points)
        self._subjects = embed_subjects(faces.parents, self._embed_frame, recipe.faces, progress)
        if self._subjects.mated_subject_count < MIN_SUBJECT_COUNT:
            raise GrlError(
                f"differential: needs {MIN_SUBJECT_COUNT} training subjects with two capture sessions, not "
                f"{self.describe()}. Give subject IDs with a data set's `pattern`, or with a manifest"
            )

    def describe(self) -> str:
        """Return the number of training subjects with a mated pair, as text."""
        description = f"{self._subjects.mated_subject_count} subjects"
        if self._subjects.duplicate_only_count:
            description += f" ({self._subjects.duplicate_only_count} more have only duplicates of one photo)"
        return description

    def fit(self, scorer: LogitScorer, calibration_photos: Sequence[CachedFace]) -> PairStage:
        """Return the stage, with a threshold at `differential.bpcer` if there are enough subjects for it.

        `calibration_photos` are bona fide validation photos on which the network has never been trained.
        """
        embeddings = build_embedding_set(
            self._recipe, self._subjects, self._morph_sources, self._embed_frame, self._progress
        )
        bona_fide_ratios, morph_ratios = cross_validate_log_ratios(embeddings)
        settings = PairSettings(
            recogniser_name=self._recipe.recogniser.use,
            recogniser=self._recogniser.settings,
            network_scale=fit_platt_scaler(*self._compute_validation_logits(scorer)),
            identity_scale=fit_platt_scaler(bona_fide_ratios, morph_ratios),
            distances=self._subjects.compute_distance_thresholds(),
            subject_count=self._subjects.mated_subject_count,
        )
        graph = base64.b64encode(self._recogniser.graph)
        stage = PairStage(settings=settings, encoded_graph=graph, identity=fit_identity_model(embeddings))
        if not (bpcer := self._recipe.differential.bpcer):
            return stage
        photos = self._select_mated_set_photos(calibration_photos)
        subject_count = min(settings.subject_count, len(set(map(get_subject_id, photos))))
        if subject_count < (required_count := compute_min_sample_count(bpcer)):
            self._progress.log_info(
                f"A threshold for pairs at a BPCER of {100 * bpcer:g}% needs {required_count} validation "
                f"subjects and as many training subjects with two capture sessions, not {subject_count}. "
                "Set one with grl calibrate --pairs."
            )
            return stage
        crops = (extract_network_input(photo.load_face().image, self._recipe.faces) for photo in photos)
        network_logits = settings.network_scale(score_to_logit(score_faces(scorer, crops)))
        identity_logits = settings.identity_scale(bona_fide_ratios)
        threshold = estimate_pair_threshold(network_logits, identity_logits, subject_count, bpcer)
        self._log_validation_errors(
            stage, threshold.value, dict(zip(photos, network_logits.tolist(), strict=True))
        )
        return evolve(stage, threshold=threshold)

    def _select_mated_set_photos(self, photos: Sequence[CachedFace]) -> list[CachedFace]:
        """Select the photos of sets with mated pairs, so that both terms of a score have one population."""
        mated_photos = {self._subjects.photos[row] for row in self._subjects.mated_pairs.ravel()}
        candidates = {
            photo
            for name, training_photos in self._faces.train.items()
            if not mated_photos.isdisjoint(training_photos)
            for photo in self._faces.validation[name]
        }
        return [photo for photo in photos if photo in candidates]

    def _embed_frame(self, frame: Pixels) -> Embedding:
        return embed_with_flip(self._recogniser, frame, self._points)

    def _compute_validation_logits(self, scorer: LogitScorer) -> tuple[Array, Array]:
        """Score augmented bona fide and morph views. A scale fitted on clean views would be overconfident."""
        scores, labels, view_count = [], [], self._recipe.differential.views
        renderer = PairRenderer(
            self._validation_planner, self._recipe.faces.frame_size, self._device, self._cache_directory
        )
        with self._progress.track_task("Scoring validation views", view_count) as update_progress:
            for views, plan in renderer.iterate_source_views(range(view_count)):
                scores += score_faces(scorer, to_pixels(views))
                labels += plan.labels.tolist()
                update_progress(len(views))
        logits, is_morph = score_to_logit(np.array(scores)), np.array(labels) == Label.MORPH
        if is_morph.all() or not is_morph.any():
            raise GrlError(f"differential.views ({view_count}) is too few to include both classes")
        return logits[~is_morph], logits[is_morph]

    def _log_validation_errors(
        self, stage: PairStage, threshold: float, network_logits: Mapping[CachedFace, float]
    ) -> None:
        """Count the flagged mated pairs of the validation split, which are too few to set the threshold."""
        subjects = embed_subjects(
            self._faces.validation_parents, self._embed_frame, self._recipe.faces, self._progress
        )
        ordered_pairs = [*subjects.mated_pairs.tolist(), *subjects.mated_pairs[:, ::-1].tolist()]
        if not (pairs := [pair for pair in ordered_pairs if subjects.photos[pair[0]] in network_logits]):
            return
        ratios = stage.identity.compute_log_ratio(*subjects.embeddings[np.transpose(pairs)])
        document_logits = [network_logits[subjects.photos[document_row]] for document_row, _ in pairs]
        scores = logit_to_score(stage.settings.identity_scale(ratios) + document_logits)
        self._progress.log_info(
            f"The threshold for pairs flags {int((scores > threshold).sum())} of {len(pairs)} bona fide "
            f"pairs of {subjects.mated_subject_count} validation subjects."
        )
