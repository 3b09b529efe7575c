"""A user's ONNX file that takes ArcFace's crop and whose embeddings are compared by cosine."""

import math

import numpy as np

from grl_framework.plugin import Context
from grl_framework.plugin.files import expand_user_path
from grl_framework.plugin.networks import GraphRecogniser, Normalisation, RecogniserSettings
from grl_plugins.recognisers import OnnxRecogniserOptions

# The five points in ArcFace's 112 px crop.
_ARCFACE_TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def build_arcface_recogniser(options: OnnxRecogniserOptions, context: Context) -> GraphRecogniser:
    """Build the `onnx` recogniser from `options.file`."""
    mean, std = options.mean, options.std
    distance = math.sqrt(2 - 2 * options.threshold)  # between unit vectors with that cosine
    settings = RecogniserSettings(
        size=options.size,
        template=(_ARCFACE_TEMPLATE * options.size / 112).tolist(),
        normalisation=Normalisation((mean, mean, mean), (std, std, std), options.channels == "bgr"),
        unit_length=True,
        thresholds={options.false_match_rate: distance} if options.threshold else {},
    )
    return GraphRecogniser(expand_user_path(options.file).read_bytes(), settings, options.file)
