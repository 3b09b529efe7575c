"""The decision rule of the calibration check, on simulated logits."""

import numpy as np
import pytest

from grl_framework.metrics.threshold import calibrate_threshold
from grl_framework.recipe.schema import FacesConfig
from grl_framework.screening.calibration_check import (
    MAX_TRIAL_COUNT,
    CalibrationRefusedError,
    InputScore,
    NotChecked,
    TrialSample,
    TrialScore,
    check_trial_scores,
)
from grl_framework.screening.differential.fusion import PlattScaler
from grl_framework.screening.scorer import logit_to_score


def run_check(photo_logits, trial_logits, parent_logits=None):
    scores, trial_scores = logit_to_score(photo_logits).tolist(), logit_to_score(trial_logits).tolist()
    parent_scores = [0] * len(trial_scores) if parent_logits is None else logit_to_score(parent_logits)
    return check_trial_scores(
        [InputScore(f"{index}.jpg", score, score) for index, score in enumerate(scores)],
        list(map(TrialScore, trial_scores, trial_scores, parent_scores)),
        calibrate_threshold(scores, 0.05),
        "photos",
    )


class RecordingScorer:
    """Gives every crop the logit 5, and records its bytes."""

    batch_size = 1

    def __init__(self):
        self.crops = set()

    def compute_logits(self, faces):
        self.crops.add(faces.tobytes())
        return np.array([[0, 5]])


def check_noise_frames(photo_count, seed=0, scorer=None, network_scale=None):
    """Check the threshold 0.5 on frames of noise, which are added in an order that depends on `seed`."""
    faces = FacesConfig(aligner=None, size=32, crop_size=48)
    sample = TrialSample(faces, scorer or RecordingScorer(), network_scale)
    for index in np.random.default_rng(seed).permutation(photo_count).tolist():
        frame = np.random.default_rng(index).integers(0, 256, (faces.frame_size,) * 2 + (3,), np.uint8)
        sample.add_input(InputScore(str(index), index / 1000, index / 1000), frame)
    return sample.check_threshold(calibrate_threshold([0.5], 0.5), "photos")


@pytest.mark.parametrize("seed", range(5))
def test_check_names_the_one_morph_that_sets_the_threshold(seed):
    normal = np.random.default_rng(seed).normal
    with pytest.raises(
        CalibrationRefusedError, match=r"detect only \d of 20 morphs(.|\n)*19\.jpg"
    ) as refusal:
        run_check([*normal(-1, 1, 19), 8], normal(7, 0.5, 20))
    assert refusal.value.suspects == ["19.jpg"]


def test_check_accepts_a_morph_that_is_above_the_threshold():
    normal = np.random.default_rng(0).normal
    assert run_check([*normal(-1, 1, 99), 8], normal(7, 0.5, 60)).detected_count == 60


def test_check_refuses_a_set_of_morphs_whose_morphs_score_higher():
    with pytest.raises(CalibrationRefusedError, match=r"30 of the 30 photos(.|\n)*and 10 more") as refusal:
        run_check(np.linspace(7, 7.5, 30), np.linspace(8, 8.5, 30))
    assert refusal.value.suspects == [f"{index}.jpg" for index in reversed(range(30))]


def test_check_ignores_trials_with_a_suspect_parent():
    with pytest.raises(CalibrationRefusedError, match="only 0 of 8 morphs") as refusal:
        run_check([-1] * 12 + [7.5] * 8, [7] * 8 + [8] * 12, parent_logits=[-1] * 8 + [7.5] * 12)
    assert len(refusal.value.suspects) == 8


@pytest.mark.parametrize("shift", [-5, 0, 5, 15])
@pytest.mark.parametrize("scale", [1, 2])
def test_check_accepts_a_camera_that_shifts_all_logits(shift, scale):
    normal = np.random.default_rng(0).normal
    check = run_check(shift + scale * normal(0, 1, 55), shift + scale * normal(4, 1, 55))
    assert (check.morph_count, check.skip_reason) == (55, "")
    assert check.detected_count > 45


def test_check_refuses_a_detector_at_chance():
    normal = np.random.default_rng(0).normal
    with pytest.raises(CalibrationRefusedError, match="would detect only"):
        run_check(normal(-3, 1, 40), normal(-3, 1, 40))


@pytest.mark.parametrize(("photo_count", "morph_count"), [(2, 2), (10, 20), (150, MAX_TRIAL_COUNT)])
def test_trial_sample_bounds_the_morph_count(photo_count, morph_count):
    assert check_noise_frames(photo_count).morph_count == morph_count


def test_trial_sample_does_not_depend_on_the_input_order():
    scorers = RecordingScorer(), RecordingScorer()
    for seed, scorer in enumerate(scorers):
        check_noise_frames(70, seed, scorer)
    assert scorers[0].crops == scorers[1].crops


def test_trial_sample_scales_the_network_score_for_pairs():
    assert check_noise_frames(2, network_scale=PlattScaler(1, -4)).detected_count == 2
    with pytest.raises(CalibrationRefusedError, match="only 0 of 2"):
        check_noise_frames(2, network_scale=PlattScaler(1, -6))


def test_trial_sample_warns_for_a_single_photo():
    with pytest.warns(NotChecked, match="two different photos"):
        assert check_noise_frames(1).describe().startswith("Could not check")
