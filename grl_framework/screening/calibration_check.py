"""Tests a new threshold on morphs of the photos that set it. The morphs stay in memory."""

import hashlib
import warnings
from bisect import insort
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np
from attrs import frozen

from grl_framework.concurrency import map_in_threads
from grl_framework.errors import GrlError
from grl_framework.faces.alignment import extract_network_input
from grl_framework.metrics.threshold import Threshold
from grl_framework.plugin.interfaces import Pixels
from grl_framework.recipe.schema import FacesConfig
from grl_framework.screening.differential.fusion import PlattScaler, score_to_logit
from grl_framework.screening.scorer import LogitScorer, logit_to_score, score_faces
from grl_framework.screening.trial_morphs import create_trial_morph, select_parent_pairs

MAX_TRIAL_COUNT = 60
_MIN_TRIAL_COUNT = 20  # with fewer photos, each is morphed with several others
_MIN_LOGIT_GAIN = 2.0  # morphing adds about 7 to a bona fide photo's logit in grl_open, and 1 to a morph's
_MAX_NAMED_SUSPECTS = 20


class NotChecked(UserWarning):
    """A threshold was set without the check."""


class CalibrationRefusedError(GrlError):
    """The threshold would miss most morphs. `suspects` has the name of each suspect photo."""

    def __init__(self, message: str, suspects: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.suspects = list(suspects)


@frozen
class CalibrationCheck:
    """The outcome of a check that did not refuse the threshold."""

    morph_count: int = 0
    detected_count: int = 0
    skip_reason: str = ""  # empty if the check ran

    def describe(self) -> str:
        """Return a summary for the user."""
        if self.skip_reason:
            return f"Could not check that the threshold detects morphs: {self.skip_reason}."
        return (
            f"It detects {self.detected_count} of {self.morph_count} morphs made from these photos. "
            "They are simple blends; an attacker's morphs may be harder to detect."
        )


@frozen
class InputScore:
    """The scores of one calibration photo or pair."""

    name: str
    score: float
    network_score: float  # of the document alone; equal to `score` for a single photo


@frozen
class TrialScore:
    """The scores of one trial morph."""

    score: float
    network_score: float
    parent_score: float  # the higher network score of its two parents


@frozen(eq=False)
class _Parent:
    sort_key: bytes
    network_score: float
    frame: Pixels


class TrialSample:
    """Collects every input's scores, and the frames of a sample that does not depend on the input order.

    For pairs, `network_scale` is that of the pair stage. A trial morph then gets the pair score without any
    identity evidence, which is about what a morph of two similar faces leaves.
    """

    def __init__(
        self, faces: FacesConfig, scorer: LogitScorer, network_scale: PlattScaler | None = None
    ) -> None:
        self._faces, self._scorer, self._network_scale = faces, scorer, network_scale
        self._input_scores: list[InputScore] = []
        self._parents: list[_Parent] = []

    def add_input(self, input_score: InputScore, frame: Pixels) -> None:
        """Add a scored photo or pair, with the aligned frame of its document."""
        self._input_scores.append(input_score)
        sort_key = hashlib.sha256(repr(input_score.score).encode()).digest()
        insort(self._parents, _Parent(sort_key, input_score.network_score, frame), key=attrgetter("sort_key"))
        del self._parents[MAX_TRIAL_COUNT:]

    def check_threshold(self, threshold: Threshold, input_noun: str) -> CalibrationCheck:
        """Score morphs of the sample and call `check_trial_scores`. Warns `NotChecked` if there is none."""
        if len(self._parents) < 2:
            check = CalibrationCheck(skip_reason="a morph needs two different photos")
            warnings.warn(check.describe(), NotChecked, stacklevel=4)
            return check
        frames = [parent.frame for parent in self._parents]
        parent_pairs = [
            (self._parents[first_index], self._parents[second_index])
            for first_index, second_index in select_parent_pairs(frames, self._faces, _MIN_TRIAL_COUNT)
        ]
        network_scores = score_faces(self._scorer, map_in_threads(self._create_morph_crop, parent_pairs))
        trials = list(map(self._build_trial_score, network_scores, parent_pairs))
        return check_trial_scores(self._input_scores, trials, threshold, input_noun)

    def _create_morph_crop(self, parents: tuple[_Parent, _Parent]) -> Pixels:
        frame = create_trial_morph(parents[0].frame, parents[1].frame, self._faces)
        return extract_network_input(frame, self._faces)

    def _build_trial_score(self, network_score: float, parents: tuple[_Parent, _Parent]) -> TrialScore:
        score = network_score
        if self._network_scale:
            score = float(logit_to_score(self._network_scale(score_to_logit(network_score))))
        return TrialScore(score, network_score, max(parent.network_score for parent in parents))


def check_trial_scores(
    inputs: Sequence[InputScore], trials: Sequence[TrialScore], threshold: Threshold, input_noun: str
) -> CalibrationCheck:
    """Raise `CalibrationRefusedError` if most `inputs` seem morphed, or `threshold` misses most `trials`."""
    median_logit = np.median(score_to_logit([trial.network_score for trial in trials]))
    suspect_score = max(0.5, float(logit_to_score(median_logit - _MIN_LOGIT_GAIN)))
    suspects = [entry for entry in inputs if entry.network_score > suspect_score]
    if 2 * len(suspects) > len(inputs):
        reason = f"{len(suspects)} of the {len(inputs)} {input_noun} score as high as morphs made from them"
        raise _build_refusal(reason, suspects)

    # A morph of a morph scores higher than an ordinary morph, so it would pass a threshold that is too high.
    trials = [trial for trial in trials if trial.parent_score <= suspect_score] or trials
    detected_count = sum(trial.score > threshold.value for trial in trials)
    if 2 * detected_count < len(trials):
        reason = (
            f"at a BPCER of {100 * threshold.bpcer:g}% it would detect only {detected_count} of "
            f"{len(trials)} morphs made from these {input_noun}"
        )
        median_score = np.median([trial.score for trial in trials])
        raise _build_refusal(reason, {*suspects, *(entry for entry in inputs if entry.score >= median_score)})
    return CalibrationCheck(len(trials), detected_count)


def _build_refusal(reason: str, entries: Iterable[InputScore]) -> CalibrationRefusedError:
    suspects = sorted(entries, key=lambda entry: (-entry.score, entry.name))
    lines = [f"  {entry.score:.6f}  {entry.name}" for entry in suspects[:_MAX_NAMED_SUSPECTS]]
    if omitted_count := len(suspects) - len(lines):
        lines.append(f"  and {omitted_count} more; grl score lists every score")
    advice = (
        "Remove those that are not known to be bona fide. If all are, the detector cannot separate such "
        "photos from morphs at this BPCER: raise it, or train on photos like these."
    )
    message = "\n".join([f"no threshold was set: {reason}. Suspect photos, by score:", *lines, advice])
    return CalibrationRefusedError(message, [entry.name for entry in suspects])
