"""Converts between a torch network and the weights of a `StoredNetwork`."""

from typing import Any, cast

import torch
from numpy.typing import NDArray
from torch import nn

from grl_framework.errors import GrlError
from grl_framework.model.network import InferenceNetwork
from grl_framework.model.texture import TextureExpert
from grl_framework.plugin import Context, Kind
from grl_framework.plugin.interfaces import Backbone
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.parser import RecipeParser
from grl_framework.recipe.schema import BackboneConfig
from grl_framework.screening.artifact.contents import StoredNetwork
from grl_framework.screening.artifact.storage import require_plugin

_EXPERT_PREFIX = "texture_expert."  # stored names of the backbone's weights have no prefix


def load_network(
    network: StoredNetwork, registries: Registries, device: torch.device | str = "cpu"
) -> InferenceNetwork:
    """Build the float32 network of `network.weights` on `device`, in evaluation mode."""
    require_plugin(registries, Kind.BACKBONE, network.backbone.get("use"), network.package)
    parser = RecipeParser(registries)
    config = parser.parse(network.backbone, BackboneConfig, ("backbone",))
    if parser.errors:
        key_path, message = parser.errors[0]
        raise GrlError(f"{'.'.join(key_path)}: {message}")
    context = Context(pretrained=False)
    with torch.random.fork_rng(devices=[]):  # initialising a layer advances the caller's generator
        backbone = config.build(registries, context).float()
        expert = TextureExpert(network.texture, context).float() if network.texture else None
    try:
        load_weights(backbone, network)
        if expert:
            expert.load_state_dict(_select_tensors(network, for_expert=True))
    except RuntimeError as error:
        raise GrlError(f"damaged: its weights do not fit the backbone {config.use!r}") from error
    inference_network = InferenceNetwork(backbone, network.mirror_average, expert)
    return inference_network.to(device).to(memory_format=torch.channels_last).eval()


def load_weights(backbone: Backbone, network: StoredNetwork) -> None:
    """Copy the backbone's part of `network.weights` into `backbone`. Raises `RuntimeError` on a mismatch."""
    cast(nn.Module, backbone).load_state_dict(_select_tensors(network, for_expert=False))


def get_state_dict(network: InferenceNetwork) -> dict[str, NDArray[Any]]:
    """Return C-ordered copies of the tensors of `network`, by their names in a detector's file."""
    return {
        name.removeprefix("backbone."): tensor.cpu().numpy().copy(order="C")
        for name, tensor in network.state_dict().items()
    }


def _select_tensors(network: StoredNetwork, for_expert: bool) -> dict[str, torch.Tensor]:
    return {
        name.removeprefix(_EXPERT_PREFIX): torch.tensor(weight)
        for name, weight in network.weights.items()
        if name.startswith(_EXPERT_PREFIX) == for_expert
    }
