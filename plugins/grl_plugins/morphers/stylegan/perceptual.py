"""A perceptual distance on a timm network: LPIPS (Zhang et al. 2018) without its learned channel weights."""

from functools import cache

import timm
import torch
from kornia.geometry.transform import resize
from timm.data.config import resolve_model_data_config
from torch import Tensor, nn

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.timm_weights import build_load_error, timm_weights


class PerceptualFeatures(nn.Module):
    """The frozen timm network `name`, on images that are resized to `size` pixels."""

    def __init__(self, name: str, size: int, context: Context) -> None:
        super().__init__()
        if not timm.is_model(name):
            raise GrlError(f"stylegan's perceptual_model: timm has no model {name!r}")
        weights = timm_weights(name, context) if context.pretrained else {}
        try:
            # Whether this runs depends on the cache, so it must not change the global random state.
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                network = timm.create_model(
                    name, context.pretrained, pretrained_cfg_overlay=weights, features_only=True
                )
        except Exception as error:  # timm and the hub's HTTP client share no base class
            cause = build_load_error(name, context, error) if context.pretrained else error
            raise GrlError(f"stylegan's perceptual_model {name!r} cannot be loaded: {cause}") from error
        data_config = resolve_model_data_config(network)
        self.name, self.size = name, size
        self.network = network.eval().requires_grad_(False)
        self.mean = nn.Buffer(torch.tensor(data_config["mean"]).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(data_config["std"]).view(-1, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return each stage's features, of unit norm at every position, for square RGB in [−1, 1]."""
        matrix = _build_resize_matrix(images.shape[-1], self.size, images.device)
        resized = matrix @ (images @ matrix.T)
        try:
            stages = self.network(((resized + 1) / 2 - self.mean) / self.std)
        except AssertionError as error:  # timm's fixed-size networks assert their input size
            raise GrlError(
                f"stylegan's perceptual_size ({self.size}) is not valid for {self.name!r}: {error}"
            ) from error
        return [stage * (stage.square().sum(dim=1, keepdim=True) + 1e-6).rsqrt() for stage in stages]


def compute_perceptual_distance(first: list[Tensor], second: list[Tensor]) -> Tensor:
    """Return the squared distance, (batch,), averaged over stages and positions."""
    stages = [(a - b).square().sum(dim=1).mean(dim=(1, 2)) for a, b in zip(first, second, strict=True)]
    return torch.stack(stages).mean(dim=0)


@cache
def _build_resize_matrix(input_size: int, output_size: int, device: torch.device) -> Tensor:
    """Return kornia's antialiased resize along one axis, (output_size, input_size).

    A call of kornia's in every step would blur at full resolution, and synchronise with the host.
    """
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):  # the result outlives these modes
        return resize(torch.eye(input_size), (output_size, input_size), antialias=True).to(device)
