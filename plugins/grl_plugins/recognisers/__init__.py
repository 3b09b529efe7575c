"""Face recognisers that run in ONNX Runtime."""

from typing import Any, Literal

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


def _validate_rate(_instance: Any, _attribute: Any, rate: float) -> None:
    if not 0 < rate < 1:
        raise ValueError(f"must be above 0 and below 1, not {rate:g}")


@frozen
class OnnxRecogniserOptions:
    """The defaults are those of InsightFace's ArcFace files."""

    file: str
    size: int = field(default=112, validator=between(32, 1024))
    mean: float = 127.5
    std: float = field(default=127.5, validator=between(1e-6))
    channels: Literal["rgb", "bgr"] = "rgb"
    threshold: float = field(default=0.0, validator=between(0, 1))  # a cosine similarity; 0 if unknown
    false_match_rate: float = field(default=0.001, validator=_validate_rate)  # at that threshold


@hookimpl
def grl_components() -> list[Component]:
    return [
        Component(
            Kind.RECOGNISER,
            "dlib",
            "dlib's ResNet, in ONNX Runtime",
            f"{__name__}.dlib_resnet:build_dlib_recogniser",
        ),
        Component(
            Kind.RECOGNISER,
            "onnx",
            "Your ArcFace-style ONNX file",
            f"{__name__}.arcface:build_arcface_recogniser",
            OnnxRecogniserOptions,
        ),
    ]
