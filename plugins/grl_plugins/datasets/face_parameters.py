"""A synthetic subject's appearance. Lengths are in eye distances from the eyes' midpoint, with y down."""

import numpy as np
from attrs import frozen

from grl_framework.plugin.interfaces import Points

_SKIN_TONES = np.array([[244, 208, 186], [222, 172, 138], [184, 130, 96], [132, 90, 66]])
_HAIR_TONES = np.array([[38, 30, 28], [84, 56, 38], [142, 78, 42], [190, 154, 96], [150, 148, 146]])
_IRIS_TONES = np.array([[58, 38, 24], [104, 74, 38], [76, 104, 72], [78, 112, 148]])


@frozen(eq=False)
class FaceParameters:
    subject_index: int
    landmarks: Points  # 68 landmarks in the iBUG order
    skin: Points  # RGB, as are the next four
    hair: Points
    iris: Points
    lips: Points
    shirt: Points
    hairline: float  # its height above the eyes
    parting: float  # how far the hairline slants
    hair_length: float  # how far below the eyes it ends
    hair_volume: float


def sample_face_parameters(subject_index: int) -> FaceParameters:
    """Return the parameters of a subject, as a deterministic function of `subject_index`."""
    rng = np.random.default_rng([subject_index, 0])
    skin = _sample_colour(_SKIN_TONES, rng)
    return FaceParameters(
        subject_index,
        _sample_landmarks(rng),
        skin,
        hair=_sample_colour(_HAIR_TONES, rng),
        iris=_sample_colour(_IRIS_TONES, rng),
        lips=skin * (rng.uniform(0.8, 0.92), rng.uniform(0.56, 0.68), rng.uniform(0.64, 0.74)),
        shirt=rng.uniform(30, 210, 3),
        hairline=rng.uniform(0.85, 1.2),
        parting=rng.uniform(-0.25, 0.25),
        hair_length=rng.uniform(0.9, 2.1) if rng.random() < 0.5 else rng.uniform(-0.1, 0.3),
        hair_volume=rng.uniform(0.08, 0.24),
    )


def _sample_colour(tones: Points, rng: np.random.Generator) -> Points:
    position = rng.uniform(0, len(tones) - 1)
    colour = [np.interp(position, np.arange(len(tones)), channel) for channel in tones.T]
    return np.asarray(colour + rng.uniform(-6, 6, 3))


def _sample_landmarks(rng: np.random.Generator) -> Points:
    flip = np.array([-1, 1])
    angles = np.linspace(0, np.pi, 17)
    roundness = rng.uniform(0.7, 1.0)
    jaw_x = -np.sign(np.cos(angles)) * np.abs(np.cos(angles)) ** roundness
    jaw = np.c_[rng.uniform(1.02, 1.16) * jaw_x, rng.uniform(1.66, 1.9) * np.sin(angles)]

    arch = rng.uniform(0.04, 0.12) * np.array([0, 0.8, 1, 0.7, 0.2])
    brow = np.c_[np.linspace(-rng.uniform(0.82, 0.92), -0.18, 5), -rng.uniform(0.24, 0.34) - arch]

    tip, nose_width = rng.uniform(0.58, 0.72), rng.uniform(0.17, 0.25)
    bridge = np.c_[np.zeros(4), np.linspace(0, tip, 4)]
    nostrils = np.c_[np.linspace(-nose_width, nose_width, 5), tip + np.array([0.11, 0.14, 0.17, 0.14, 0.11])]

    lids = np.array([[-1, 0], [-0.36, -1], [0.36, -1], [1, 0.2], [0.36, 0.9], [-0.36, 0.9]])
    eye = lids * (rng.uniform(0.19, 0.24), rng.uniform(0.06, 0.09)) - (0.5, 0)
    other_eye = eye[[3, 2, 1, 0, 5, 4]] * flip

    outer_x = [-1, -0.62, -0.25, 0, 0.25, 0.62, 1, 0.64, 0.28, 0, -0.28, -0.64]
    outer_y = [0, -0.6, -0.9, -0.72, -0.9, -0.6, 0, 0.85, 1.25, 1.3, 1.25, 0.85]
    inner_x = [-0.86, -0.26, 0, 0.26, 0.86, 0.26, 0, -0.26]
    inner_y = [0, -0.06, 0, -0.06, 0, 0.12, 0.18, 0.12]
    mouth = np.c_[outer_x + inner_x, outer_y + inner_y] * (rng.uniform(0.36, 0.47), rng.uniform(0.085, 0.135))
    mouth[:, 1] += tip + rng.uniform(0.42, 0.52) - rng.uniform(-0.1, 0.35) * mouth[:, 0] ** 2

    return np.vstack([jaw, brow, brow[::-1] * flip, bridge, nostrils, eye, other_eye, mouth])
