"""Weight files for the `stylegan` morpher, with the published architecture and random values."""

import math
import pickle

import timm
import torch
from safetensors.torch import save_file

from grl_plugins.morphers.stylegan import StyleGanOptions

_TAPS = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 8


def write_random_stylegan(directory, size=1024, max_channels=512, conv_clamp=None):
    """Write `ffhq.pkl` and the perceptual network's weights. The defaults are those of NVIDIA's file."""
    name = StyleGanOptions().perceptual_model
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        generator = _build_generator(size, max_channels, conv_clamp)
        save_file(timm.create_model(name).state_dict(), directory / f"{name}.safetensors")
    with (directory / "ffhq.pkl").open("wb") as file:
        pickle.dump({"G_ema": generator}, file)
    return directory


def _build_module(**attributes):
    module = torch.nn.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def _build_dense(input_width, output_width, activation, bias):
    return _build_module(
        weight=torch.randn(output_width, input_width),
        bias=torch.full([output_width], bias),
        weight_gain=input_width**-0.5,
        bias_gain=1,
        activation=activation,
    )


def _build_generator(size, max_channels, conv_clamp):
    width, resample_filter = max_channels, torch.outer(_TAPS, _TAPS)

    def build_layer(input_channels, output_channels, kernel_size, **attributes):
        return _build_module(
            affine=_build_dense(width, input_channels, "linear", 1.0),
            weight=torch.randn(output_channels, input_channels, kernel_size, kernel_size),
            bias=0.1 * torch.randn(output_channels),
            conv_clamp=conv_clamp,
            **attributes,
        )

    def build_convolution(input_channels, output_channels, resolution, up):
        return build_layer(
            input_channels,
            output_channels,
            3,
            up=up,
            activation="lrelu",
            resample_filter=resample_filter,
            use_noise=True,
            noise_const=torch.randn(resolution, resolution),
            noise_strength=torch.tensor(0.1),
        )

    resolutions = [2**exponent for exponent in range(2, int(math.log2(size)) + 1)]
    blocks, input_channels = {}, 0
    for resolution in resolutions:
        channels = min(max_channels, 64 * max_channels // resolution)
        blocks[f"b{resolution}"] = _build_module(
            architecture="skip",
            in_channels=input_channels,
            resample_filter=resample_filter,
            const=None if input_channels else torch.randn(channels, 4, 4),
            conv0=build_convolution(input_channels, channels, resolution, 2) if input_channels else None,
            conv1=build_convolution(channels, channels, resolution, 1),
            torgb=build_layer(channels, 3, 1, weight_gain=0.1 * channels**-0.5),  # outputs in about [−1, 1]
        )
        input_channels = channels
    mapping_layers = {f"fc{index}": _build_dense(width, width, "lrelu", 0.0) for index in range(8)}
    return _build_module(
        c_dim=0,
        img_channels=3,
        z_dim=width,
        w_dim=width,
        img_resolution=size,
        num_ws=2 * len(resolutions),
        mapping=_build_module(num_layers=len(mapping_layers), **mapping_layers),
        synthesis=_build_module(block_resolutions=resolutions, **blocks),
    )
