"""Scores single photos under each condition."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar

from attrs import evolve, frozen

from grl_framework.evaluation.evaluation_sets import EvaluationSet
from grl_framework.evaluation.protocol.conditions import ConditionSet, build_matching_transform
from grl_framework.evaluation.scores.table import ScoredPhoto, normalise_column_name
from grl_framework.faces.alignment import crop_frame
from grl_framework.faces.cache import CachedFace, FaceCache
from grl_framework.faces.skin_tone import SKIN_TONE_COLUMN, SKIN_TONE_NOT_MEASURED, classify_skin_tone
from grl_framework.plugin import Label, Sample
from grl_framework.plugin.attack_names import UNNAMED_ATTACK
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Pixels
from grl_framework.progress import Progress, map_with_progress
from grl_framework.recipe.conditions import MATCHED_CONDITION, ORIGINAL_CONDITION

type FaceScoringFunction = Callable[[Iterable[Pixels]], Sequence[float]]


@frozen
class Trial:
    """One photo under one condition."""

    test_set: str
    condition: str
    photo: CachedFace
    sample_index: int  # seeds a random condition
    matched_to: str = ""  # under the matched condition, the attack that a bona fide photo was matched to


@frozen
class EvaluationProtocol:
    """Builds the trials of evaluation sets and scores them."""

    added_columns: ClassVar[Sequence[str]] = (SKIN_TONE_COLUMN,)  # appended to each sample's extras

    cache: FaceCache
    conditions: ConditionSet
    progress: Progress
    score_faces: FaceScoringFunction

    def build_trials(
        self, evaluation_sets: Sequence[EvaluationSet], condition_names: Sequence[str]
    ) -> list[Trial]:
        """Return a trial for each photo and condition, and store the aligned faces in the cache."""
        trials: list[Trial] = []
        for evaluation_set in evaluation_sets:
            name, samples = evaluation_set.name, evaluation_set.list_photos()
            originals = map_with_progress(self.progress, "Finding faces", self._prepare_original, samples)
            for condition in dict.fromkeys([ORIGINAL_CONDITION, *condition_names]):
                photos = self.conditions.apply_to_photos(condition, originals, self.progress)
                if condition == MATCHED_CONDITION:
                    photos = [photo for photo in photos if photo.sample.label == Label.MORPH]
                trials += [Trial(name, condition, photo, index) for index, photo in enumerate(photos)]
            if MATCHED_CONDITION in condition_names:
                trials += self._build_matched_trials(name, originals)
        return trials

    def score_trials(self, trials: Sequence[Trial]) -> list[ScoredPhoto]:
        """Return the score rows in the order of `trials`. An unusable photo gets a status and no score."""
        usable_trials = [trial for trial in trials if trial.photo.is_usable]
        with self.progress.track_task("Scoring", len(usable_trials)) as update_progress:
            scores = iter(self.score_faces(self._iterate_crops(usable_trials, update_progress)))
        return [
            ScoredPhoto(
                test_set=trial.test_set,
                condition=trial.condition,
                sample=trial.photo.sample,
                score=next(scores) if trial.photo.is_usable else None,
                status=trial.photo.status,
                matched_to=trial.matched_to,
            )
            for trial in trials
        ]

    def build_thumbnail_loader(self, trials: Sequence[Trial]) -> Callable[[ScoredPhoto], Pixels]:
        """Return a function from a scored row to the uint8 RGB crop of its original photo."""
        originals = {
            trial.photo.sample.path: trial for trial in trials if trial.condition == ORIGINAL_CONDITION
        }
        return lambda row: self._load_thumbnail(originals[row.sample.path], row)

    def _load_thumbnail(self, trial: Trial, row: ScoredPhoto) -> Pixels:
        return self._load_frame_and_crop(trial)[1]

    def _prepare_original(self, sample: Sample) -> CachedFace:
        """Align the face and append its skin tone, unless the dataset provides that column."""
        photo = self.cache.prepare_scorable_face(sample)
        column_keys = {normalise_column_name(name) for name, _ in sample.extras}
        if normalise_column_name(SKIN_TONE_COLUMN) in column_keys:
            return photo
        skin_tone = SKIN_TONE_NOT_MEASURED
        if photo.is_usable:
            skin_tone = classify_skin_tone(photo.load_face().image, self.cache.faces)
        return evolve(photo, sample=evolve(sample, extras=(*sample.extras, (SKIN_TONE_COLUMN, skin_tone))))

    def _load_frame_and_crop(self, trial: Trial) -> tuple[Pixels, Pixels]:
        """Return the frame and the network input. A crop condition is also written back into the frame."""
        frame = trial.photo.load_face().image
        crop = crop_frame(frame, self.cache.faces)
        altered_crop = self.conditions.apply_to_crop(
            trial.condition, crop, trial.photo.sample.label, trial.sample_index
        )
        if altered_crop is not crop:
            crop[:] = resize_image(altered_crop, len(crop))
        return frame, resize_image(altered_crop, self.cache.faces.size)

    def _iterate_crops(
        self, trials: Sequence[Trial], update_progress: Callable[[int], None]
    ) -> Iterator[Pixels]:
        for trial in trials:
            yield self._load_frame_and_crop(trial)[1]
            update_progress(1)

    def _build_matched_trials(self, test_set: str, photos: Sequence[CachedFace]) -> Iterator[Trial]:
        bona_fide = [photo for photo in photos if photo.sample.label == Label.BONA_FIDE]
        morphs_by_attack = defaultdict(list)
        for photo in photos:
            if photo.sample.label == Label.MORPH and photo.is_usable:
                morphs_by_attack[photo.sample.attack or UNNAMED_ATTACK].append(photo)

        def match_photo(morphs: list[CachedFace], index: int) -> CachedFace:
            photo, morph = bona_fide[index], morphs[index * len(morphs) // len(bona_fide)]
            if not photo.is_usable:
                return photo
            return self.cache.prepare_scorable_face(photo.sample, build_matching_transform(photo, morph))

        for attack, morphs in morphs_by_attack.items():
            matched_photos = map_with_progress(
                self.progress, "Matching", partial(match_photo, morphs), range(len(bona_fide))
            )
            for index, photo in enumerate(matched_photos):
                yield Trial(test_set, MATCHED_CONDITION, photo, index, attack)
