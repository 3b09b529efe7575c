"""Detection of dlib's 68 landmarks. Morphing needs them; scoring does not."""

from pathlib import Path

import numpy as np

from grl_framework.errors import GrlError
from grl_framework.faces.alignment import get_frame_eye_distance
from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import Pixels, Points
from grl_framework.plugin.weights import Weights, fetch_weights
from grl_framework.recipe.schema import FacesConfig

SHAPE_PREDICTOR_WEIGHTS = Weights(
    name="shape_predictor_68_face_landmarks.dat",
    url="https://github.com/davisking/dlib-models/raw/master/shape_predictor_68_face_landmarks.dat.bz2",
    sha256="fbdc2cb80eb9aa7a758672cbfdda32ba6300efe9b6e6c7a299ff7e736b11b92f",
    terms="trained on non-commercial data; Debian and Ubuntu have it as libdlib-data",
    system_directories=(Path("/usr/share/dlib"),),
)
# Left, top, right and bottom of the box that dlib's face detector would return, in eye distances.
_FACE_BOX = np.array([-1.125, -0.82, 1.125, 1.43])


class LandmarkDetector:
    """dlib's shape predictor, applied to aligned frames."""

    def __init__(self, context: Context) -> None:
        import dlib

        path = fetch_weights(SHAPE_PREDICTOR_WEIGHTS, context)
        try:
            self._predict = dlib.shape_predictor(str(path))
        except RuntimeError as error:
            raise GrlError(f"{path} is not a dlib landmark model") from error
        self._rectangle = dlib.rectangle

    def __call__(self, frame: Pixels, faces: FacesConfig) -> Points:
        """Return the (68, 2) landmarks of `frame`, in its pixels."""
        box = np.rint(_FACE_BOX * get_frame_eye_distance(faces) + faces.frame_size / 2).astype(int)
        shape = self._predict(frame, self._rectangle(*box.tolist()))
        return np.array([(point.x, point.y) for point in shape.parts()], np.float32)
