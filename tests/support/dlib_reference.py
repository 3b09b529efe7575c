"""dlib's own face recogniser, as a reference implementation."""

import importlib.util
from pathlib import Path

import numpy as np

from grl_framework.faces.alignment import FACE_TEMPLATE
from grl_framework.plugin.geometry import similarity, transform_points


def find_dlib_models():
    """Return the models' directory without importing the package, which needs setuptools."""
    return Path(importlib.util.find_spec("face_recognition_models").submodule_search_locations[0], "models")


class DlibReference:
    """dlib's own 5-point model, crop and network, given the face's box."""

    def __init__(self):
        import dlib

        self.dlib = dlib
        self.predict = dlib.shape_predictor(str(find_dlib_models() / "shape_predictor_5_face_landmarks.dat"))
        self.network = dlib.face_recognition_model_v1(
            str(find_dlib_models() / "dlib_face_recognition_resnet_model_v1.dat")
        )

    def crop(self, image, points):
        matrix, image = similarity(FACE_TEMPLATE, points), np.array(image)
        centre, half = transform_points(np.array([[0, 0.3]]), matrix)[0], 1.125 * np.hypot(*matrix[:, 0])
        box = self.dlib.rectangle(*np.rint([*(centre - half), *(centre + half)]).astype(int).tolist())
        return self.dlib.get_face_chip(image, self.predict(image, box), 150, 0.25)

    def embed(self, image, points):
        return np.array(self.network.compute_face_descriptor(self.crop(image, points)), np.float32)
