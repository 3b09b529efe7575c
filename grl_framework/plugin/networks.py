"""Runs ONNX networks on aligned face crops without torch, for scorers and recognisers."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from grl_framework.errors import GrlError
from grl_framework.plugin.geometry import similarity, warp
from grl_framework.plugin.interfaces import Embedding, Pixels, Points
from grl_framework.plugin.runtime import OnnxNetwork

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


@frozen
class Normalisation:
    """A network's input is (pixel − mean) / std per channel, with pixels from 0 to 255."""

    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    bgr: bool = False  # `mean` and `std` are in the network's channel order


class ImageNetwork:
    """An ONNX graph with one input of square images, channels first or last. `name` is for messages."""

    def __init__(self, graph: bytes, normalisation: Normalisation, name: str, device: str = "cpu") -> None:
        try:
            self._network = OnnxNetwork(graph, device)
        except GrlError as error:
            raise GrlError(f"{name}: {error}") from error
        inputs = self._network.inputs
        shape = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in _INPUT_TYPES:
            actual = ", ".join(f"{node.type} {node.shape}" for node in inputs)
            raise GrlError(f"{name} must take one batch of colour images, but takes {actual}")
        self._dtype, self._normalisation, self._name = _INPUT_TYPES[inputs[0].type], normalisation, name
        self._channels_first = shape[1] == 3
        self.size: int | None = shape[2] if isinstance(shape[2], int) else None  # None if dynamic

    def __call__(self, image: Pixels) -> Any:
        """Return the first output for one (size, size, 3) image, as a float32 vector."""
        settings, dtype = self._normalisation, self._dtype
        values = image[..., ::-1] if settings.bgr else image
        if dtype != np.uint8:
            values = (values - np.array(settings.mean, np.float32)) / np.array(settings.std, np.float32)
        channels = values.transpose(2, 0, 1) if self._channels_first else values
        batch: Pixels = np.ascontiguousarray(channels, dtype)[None]
        try:
            output = np.asarray(self._network(batch)[0], np.float32).ravel()
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise GrlError(f"{self._name} failed on an input of shape {batch.shape}: {error}") from error
        if not np.isfinite(output).all():
            raise GrlError(f"{self._name} gave an output that is not finite")
        return output


@frozen
class RecogniserSettings:
    """The serialisable settings that, with a graph, define a `GraphRecogniser`."""

    size: int  # of the crop
    template: Sequence[Sequence[float]]  # the five points, in the crop's pixels
    normalisation: Normalisation
    unit_length: bool  # L2-normalise embeddings, so that Euclidean and cosine distances rank alike
    thresholds: Mapping[float, float]


class GraphRecogniser:
    """A `Recogniser` that is an ONNX graph. Each call uses one thread."""

    def __init__(self, graph: bytes, settings: RecogniserSettings, name: str = "the recogniser") -> None:
        self.graph, self.settings, self.thresholds = graph, settings, settings.thresholds
        preprocessing = (settings.size, settings.template, settings.normalisation, settings.unit_length)
        self.identity = hashlib.sha256(graph + repr(preprocessing).encode()).hexdigest()
        self._network = ImageNetwork(graph, settings.normalisation, name)

    def embed(self, image: Pixels, points: Points) -> Embedding:
        """Return the embedding of the face at the (5, 2) `points` in `image`."""
        to_crop = similarity(points, np.array(self.settings.template))
        return self.embed_crop(warp(image, to_crop, self.settings.size))

    def embed_crop(self, crop: Pixels) -> Embedding:
        """Return the embedding of a crop that is aligned to `settings.template`."""
        embedding: Embedding = self._network(crop)
        if self.settings.unit_length:
            return np.asarray(embedding / max(float(np.linalg.norm(embedding)), 1e-12))
        return embedding
