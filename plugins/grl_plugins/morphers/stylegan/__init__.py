"""Morphs by interpolating between two faces' StyleGAN2 latents."""

import re

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


def _validate_timm_name(_instance: object, _attribute: object, name: str) -> None:
    # A source prefix would let a recipe choose which repository or directory is loaded.
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"must be a plain timm model name such as resnet18.a1_in1k, not {name!r}")


@frozen
class StyleGanOptions:
    """The recipe keys of the `stylegan` morpher."""

    steps: int = field(default=500, validator=between(1))
    batch_size: int = field(default=4, validator=between(1))
    learning_rate: float = field(default=0.1, validator=between(0))  # in standard deviations of W
    perceptual_model: str = field(default="resnet18.a1_in1k", validator=_validate_timm_name)
    perceptual_size: int = field(default=256, validator=between(32, 1024))
    pixel_weight: float = field(default=1.0, validator=between(0))
    latent_weight: float = field(default=0.01, validator=between(0))  # of the variance between layers


@hookimpl
def grl_components() -> list[Component]:
    return [
        Component(
            Kind.MORPHER,
            "stylegan",
            "Interpolation in the W+ space of StyleGAN2 trained on FFHQ",
            "grl_plugins.morphers.stylegan.morpher:StyleGanMorpher",
            StyleGanOptions,
        )
    ]
