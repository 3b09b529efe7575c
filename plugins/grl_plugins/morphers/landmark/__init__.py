"""Landmark morphers: both faces are warped to their mean shape over Delaunay triangles, and blended."""

from typing import Any, Literal

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


@frozen
class OpenCvOptions:
    keep_texture: float = field(default=0.0, validator=between(0, 1))  # a probability
    interpolation: Literal["bilinear", "bicubic", "lanczos"] = "bilinear"


@frozen
class FaceMorpherOptions(OpenCvOptions):
    surroundings: Literal["poisson", "feather", "blend"] = "poisson"
    keep: Literal["surroundings", "face"] = "surroundings"
    vary_outline: bool = False


@frozen
class RetouchedOptions(FaceMorpherOptions):
    interpolation: Literal["bilinear", "bicubic"] = "bicubic"
    refine_alignment: float = field(default=0.7, validator=between(0, 1))  # a probability
    keep_features: float = field(default=0.35, validator=between(0, 1))  # a probability for each feature


def _validate_latent_multiple(_instance: Any, _attribute: Any, size: int) -> None:
    if size % 8:
        raise ValueError(f"must be a multiple of 8, not {size}")


@frozen
class AutoencoderOptions(FaceMorpherOptions):
    size: int = field(
        default=224, validator=[between(32, 1024), _validate_latent_multiple]
    )  # of the autoencoder's input


@hookimpl
def grl_components() -> list[Component]:
    return [
        Component(
            Kind.MORPHER,
            "opencv",
            "Landmark morph of the whole frame",
            f"{__name__}.morphers:OpenCv",
            OpenCvOptions,
        ),
        Component(
            Kind.MORPHER,
            "facemorpher",
            "Landmark morph with forehead points, composited into a parent's surroundings",
            f"{__name__}.morphers:FaceMorpher",
            FaceMorpherOptions,
        ),
        Component(
            Kind.MORPHER,
            "retouched",
            "A facemorpher morph with its ghosting removed, as after manual retouching",
            f"{__name__}.retouched:RetouchedMorpher",
            RetouchedOptions,
        ),
        Component(
            Kind.MORPHER,
            "autoencoder",
            "A facemorpher morph, reconstructed by Stable Diffusion's autoencoder",
            f"{__name__}.autoencoder_morpher:AutoencoderMorpher",
            AutoencoderOptions,
        ),
    ]
