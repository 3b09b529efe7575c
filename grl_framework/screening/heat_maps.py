"""Heat maps of the regions that raise a crop's score."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Pixels
from grl_framework.plugin.runtime import OnnxNetwork
from grl_framework.screening.artifact.onnx_model import add_evidence_output
from grl_framework.screening.scorer import to_network_input

HEAT_MAP_SIZE = 384  # pixels
_MAX_OPACITY = 0.7

# From a uint8 RGB crop to a float32 (rows, columns) map, in which a positive value is evidence of a morph.
type EvidenceFunction = Callable[[Pixels], NDArray[Any]]


def build_evidence_function(graph: bytes) -> EvidenceFunction:
    """Return the function that reads the class activation map from a detector's ONNX graph."""
    network = OnnxNetwork(add_evidence_output(graph))
    return lambda crop: network(to_network_input(crop[None]))[1][0]


def overlay_evidence(crop: Pixels, evidence: NDArray[Any], score: float) -> Pixels:
    """Return `crop` at `HEAT_MAP_SIZE` pixels with the positive `evidence` in colour.

    The strongest evidence gets the colour at the fraction `score` of the legend, so red needs a score near 1.
    """
    size = (HEAT_MAP_SIZE, HEAT_MAP_SIZE)
    positive = cv2.resize(np.maximum(evidence, 0), size, interpolation=cv2.INTER_CUBIC).clip(0)
    strength = np.asarray(score * positive / max(positive.max(), 1e-12), np.float32)
    opacity = strength * np.float32(_MAX_OPACITY)
    return cv2.blendLinear(_apply_colour_map(strength), resize_image(crop, *size), opacity, 1 - opacity)


def get_legend_colours(count: int = 8) -> list[str]:
    """Return `count` evenly spaced "#rrggbb" colours, from no evidence to the strongest."""
    return [f"#{colour.tobytes().hex()}" for colour in _apply_colour_map(np.linspace(0, 1, count)[None])[0]]


def _apply_colour_map(strength: NDArray[Any]) -> Pixels:
    colours = cv2.applyColorMap((strength * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
    return np.asarray(cv2.cvtColor(colours, cv2.COLOR_BGR2RGB))
