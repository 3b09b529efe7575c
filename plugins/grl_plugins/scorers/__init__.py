"""External detectors, for `grl evaluate`."""

from typing import Literal

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


@frozen
class OnnxScorerOptions:
    """`pixels` and `output` are required: ONNX does not record them, and a guess would give wrong rates."""

    file: str
    pixels: Literal["0..1", "-1..1", "0..255", "imagenet"]
    output: Literal["logits", "probabilities"]
    morph_class: int = field(default=1, validator=between(0, 1))
    channels: Literal["rgb", "bgr"] = "rgb"
    size: int = field(default=0, validator=between(0, 2048))  # 0 reads it from the graph
    eye_distance: float = field(default=0.33, validator=between(0.1, 0.7))


@hookimpl
def grl_components() -> list[Component]:
    summary = "An external detector as an ONNX file"
    return [Component(Kind.SCORER, "onnx", summary, f"{__name__}.onnx_scorer:OnnxScorer", OnnxScorerOptions)]
