"""Backbones from timm: the paper's ConvNeXt, and any other."""

import re
from typing import Any

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


def _validate_timm_name(_instance: Any, _attribute: Any, name: str) -> None:
    # timm would read a name such as hf-hub:... as a remote source.
    if not re.fullmatch(r"\w+(\.[\w.-]+)?", name):
        raise ValueError(f"must be a timm name such as convnext_tiny.fb_in22k_ft_in1k, not {name!r}")


def _validate_convnext_name(instance: Any, attribute: Any, name: str) -> None:
    _validate_timm_name(instance, attribute, name)
    if "convnext" not in name:
        raise ValueError(f'{name!r} is not a ConvNeXt; set use = "timm" for it')


@frozen
class TimmOptions:
    model: str = field(default="inception_v3.tv_in1k", validator=_validate_timm_name)
    pretrained: bool = True
    drop_path: float = field(default=0.0, validator=between(0, 0.9))


@frozen
class ConvNextOptions(TimmOptions):
    model: str = field(default="convnext_tiny.fb_in22k_ft_in1k", validator=_validate_convnext_name)
    train_depthwise: bool = True  # the 7×7 kernels' gradients take a third of a step on a CPU
    frozen_stages: int = field(default=0, validator=between(0, 3))  # from the input, with the stem
    dropped_blocks: int = field(default=0, validator=between(0, 3))  # from the end of the last stage


@hookimpl
def grl_components() -> list[Component]:
    return [
        Component(
            Kind.BACKBONE,
            "convnext",
            "ConvNeXt, as in the paper",
            f"{__name__}.timm_backbones:ConvNextBackbone",
            ConvNextOptions,
        ),
        Component(
            Kind.BACKBONE,
            "timm",
            "Any timm network with feature maps",
            f"{__name__}.timm_backbones:TimmBackbone",
            TimmOptions,
        ),
    ]
