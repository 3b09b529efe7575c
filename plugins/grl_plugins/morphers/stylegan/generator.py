"""The StyleGAN2 generator (Karras et al. 2020) in plain torch, frozen, with constant noise."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, leaky_relu_, linear

from grl_framework.plugin import GrlError
from grl_plugins.morphers.stylegan.nvidia_pickle import PickledObject, read_generator

_NEGATIVE_SLOPE = 0.2
# The leaky ReLU commutes with a positive factor, so each layer folds this into its parameters.
_ACTIVATION_GAIN = math.sqrt(2)


class Generator(nn.Module):
    """Has the architecture and weights of `state`. Features are channels-last, cuDNN's native format."""

    def __init__(self, state: PickledObject) -> None:
        super().__init__()
        if (state["c_dim"], state["img_channels"]) != (0, 3):
            raise ValueError(
                f"c_dim is {state['c_dim']} and img_channels is {state['img_channels']}, expected 0 and 3"
            )
        mapping, synthesis = state["mapping"], state["synthesis"]
        self.z_dim = int(state["z_dim"])
        self.size = int(state["img_resolution"])
        self.latent_shape = (int(state["num_ws"]), int(state["w_dim"]))
        self.mapping = nn.Sequential(*(_Dense(mapping[f"fc{i}"]) for i in range(mapping["num_layers"])))
        self.constant = nn.Buffer(_to_channels_last(synthesis["b4"]["const"].float()[None]))
        self.blocks = nn.ModuleList(_Block(synthesis[f"b{size}"]) for size in synthesis["block_resolutions"])

    def map_latents(self, z: Tensor) -> Tensor:
        """Map noise, (batch, z_dim), to (batch, *latent_shape), equal in all layers and not truncated."""
        w: Tensor = self.mapping(z * (z.square().mean(dim=1, keepdim=True) + 1e-8).rsqrt())
        return w.unsqueeze(1).repeat(1, self.latent_shape[0], 1)

    def forward(self, latents: Tensor) -> Tensor:
        """Synthesise RGB in about [−1, 1], (batch, 3, size, size), from (batch, *latent_shape)."""
        features, image = self.constant, None
        for level, block in enumerate(self.blocks):
            # A block's last latent, for its RGB output, is also the next block's first.
            features, image = block(features, image, latents[:, max(2 * level - 1, 0) : 2 * level + 2])
        assert isinstance(image, Tensor)
        return image


def load_generator(path: Path) -> Generator:
    """Load a stylegan2-ada-pytorch pickle onto the CPU. Raises `GrlError` for an unsupported file."""
    state = read_generator(path)
    try:
        return Generator(state)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise GrlError(f"{path}: not a StyleGAN2 generator that grl supports: {cause}") from error


class _Block(nn.Module):
    """One resolution: one or two convolutions, whose RGB output is added to the upsampled image."""

    def __init__(self, state: PickledObject) -> None:
        super().__init__()
        if state["architecture"] != "skip":
            raise ValueError(f"architecture is {state['architecture']!r}, expected 'skip'")
        names = ("conv0", "conv1") if state["in_channels"] else ("conv1",)
        self.convolutions = nn.ModuleList(_ModulatedConvolution(state[name]) for name in names)
        self.to_rgb = _ToRgb(state["torgb"])
        self.low_pass = nn.Buffer(_build_low_pass_filter(state, 3))

    def forward(self, features: Tensor, image: Tensor | None, latents: Tensor) -> tuple[Tensor, Tensor]:
        for index, convolution in enumerate(self.convolutions):
            features = convolution(features, latents[:, index])
        residual = self.to_rgb(features, latents[:, -1])
        if image is None:
            return features, residual
        return features, residual + conv_transpose2d(image, self.low_pass, stride=2, padding=1, groups=3)


class _ModulatedConvolution(nn.Module):
    """Scales activations instead of weights, so that the whole batch shares one convolution."""

    def __init__(self, state: PickledObject) -> None:
        super().__init__()
        if state["activation"] != "lrelu":
            raise ValueError(f"activation is {state['activation']!r}, expected 'lrelu'")
        weight = state["weight"].float()
        self.upsamples = state["up"] == 2
        self.clamp_limit = state["conv_clamp"]
        self.affine = _Dense(state["affine"])
        scaled_weight = _ACTIVATION_GAIN * (weight.transpose(0, 1) if self.upsamples else weight)
        self.weight = nn.Buffer(_to_channels_last(scaled_weight))
        self.squared_norms = nn.Buffer(weight.square().sum(dim=(2, 3)))
        self.low_pass = nn.Buffer(_build_low_pass_filter(state, len(weight)))
        self.bias = nn.Buffer(_ACTIVATION_GAIN * state["bias"].float().view(-1, 1, 1))
        noise = state["noise_const"] * state["noise_strength"] if state["use_noise"] else torch.zeros(())
        self.noise = nn.Buffer(_ACTIVATION_GAIN * noise.float())

    def forward(self, features: Tensor, latent: Tensor) -> Tensor:
        style = self.affine(latent)
        features = features * style[..., None, None]
        if self.upsamples:
            features = conv_transpose2d(features, self.weight, stride=2)
            features = conv2d(features, self.low_pass, padding=1, groups=len(self.low_pass))
        else:
            features = conv2d(features, self.weight, padding=1)
        demodulation = (linear(style.square(), self.squared_norms) + 1e-8).rsqrt()
        features = torch.addcmul(self.noise, features, demodulation[..., None, None]).add_(self.bias)
        return _clamp_values(leaky_relu_(features, _NEGATIVE_SLOPE), self.clamp_limit)


class _ToRgb(nn.Module):
    def __init__(self, state: PickledObject) -> None:
        super().__init__()
        self.clamp_limit = state["conv_clamp"]
        self.affine = _Dense(state["affine"])
        self.weight = nn.Buffer(state["weight"].float().flatten(1) * state["weight_gain"])
        self.bias = nn.Buffer(state["bias"].float().view(-1, 1, 1))

    def forward(self, features: Tensor, latent: Tensor) -> Tensor:
        weights = self.weight * self.affine(latent).unsqueeze(1)
        # One product per image row. With one per image, the gradient of `weights` would be a few sums of a
        # million terms each, which use a small part of a GPU.
        rgb = features.permute(0, 2, 3, 1) @ weights.mT.unsqueeze(1)
        return _clamp_values(rgb.permute(0, 3, 1, 2).contiguous() + self.bias, self.clamp_limit)


class _Dense(nn.Module):
    def __init__(self, state: PickledObject) -> None:
        super().__init__()
        if state["activation"] not in ("linear", "lrelu"):
            raise ValueError(f"activation is {state['activation']!r}, expected 'linear' or 'lrelu'")
        self.has_activation = state["activation"] == "lrelu"
        gain = _ACTIVATION_GAIN if self.has_activation else 1
        self.weight = nn.Buffer(state["weight"].float() * (gain * state["weight_gain"]))
        self.bias = nn.Buffer(state["bias"].float() * (gain * state["bias_gain"]))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = linear(inputs, self.weight, self.bias)
        return leaky_relu_(outputs, _NEGATIVE_SLOPE) if self.has_activation else outputs


def _build_low_pass_filter(state: PickledObject, channel_count: int) -> Tensor:
    """Return the depthwise filter that follows upsampling. Its gain of 4 compensates the inserted zeros."""
    taps: Tensor = state["resample_filter"].float()
    if taps.shape != (4, 4) or not torch.equal(taps, taps.flip(0, 1)):
        raise ValueError(f"resample_filter is {taps.tolist()}, expected a symmetric 4×4 filter")
    return (4 * taps).repeat(channel_count, 1, 1, 1)


def _to_channels_last(values: Tensor) -> Tensor:
    return values.contiguous(memory_format=torch.channels_last)


def _clamp_values(values: Tensor, limit: float | None) -> Tensor:
    return values if limit is None else values.clamp(-limit, limit)
