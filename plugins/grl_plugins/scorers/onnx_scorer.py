"""An ONNX classifier of face crops with one output value, or one for each class."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from grl_framework.plugin import Context, GrlError, get_cpu_count
from grl_framework.plugin.files import expand_user_path
from grl_framework.plugin.interfaces import Pixels
from grl_framework.plugin.networks import ImageNetwork, Normalisation
from grl_plugins.scorers import OnnxScorerOptions

_MEAN_AND_STD = {
    "0..1": ((0.0,) * 3, (255.0,) * 3),
    "-1..1": ((127.5,) * 3, (127.5,) * 3),
    "0..255": ((0.0,) * 3, (1.0,) * 3),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}


class OnnxScorer:
    def __init__(self, options: OnnxScorerOptions, context: Context) -> None:
        mean, std = _MEAN_AND_STD[options.pixels]
        bgr = options.channels == "bgr"
        normalisation = Normalisation(mean[::-1], std[::-1], True) if bgr else Normalisation(mean, std)
        self._network = ImageNetwork(
            expand_user_path(options.file).read_bytes(), normalisation, options.file, context.device
        )
        size = options.size or self._network.size
        if size is None:
            raise GrlError(f"{options.file} takes images of any size; set `size` to its training size")
        if self._network.size not in (None, size):
            raise GrlError(f"{options.file} takes images of {self._network.size} px, not {size}")
        self.size, self.eye_distance, self._options = size, options.eye_distance, options

    def score(self, crops: Sequence[Pixels]) -> list[float]:
        with ThreadPoolExecutor(get_cpu_count()) as executor:  # each call of the network uses one core
            return list(executor.map(self._score_crop, crops))

    def _score_crop(self, crop: Pixels) -> float:
        options, values = self._options, self._network(crop).astype(np.float64)
        if len(values) not in (1, 2):
            raise GrlError(f"{options.file} returns {len(values)} values for a face; expected 1 or 2")
        if options.output == "logits":
            logit = values[-1] - values[:-1].sum()  # of class 1
            return float(np.exp(-np.logaddexp(0, -logit if options.morph_class else logit)))
        if values.min() < 0 or values.max() > 1:
            raise GrlError(f"{options.file} returned {values}, outside [0, 1]; try output=logits")
        return float((values if len(values) == 2 else (1 - values[0], values[0]))[options.morph_class])
