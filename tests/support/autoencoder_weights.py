"""Random weights for the `autoencoder` morpher."""

import torch
from safetensors.torch import save_file

from grl_plugins.morphers.landmark.autoencoder_morpher import WEIGHTS


def write_random_autoencoder(directory):
    """Write the published layout with one stage of 32 channels into `directory`, and return that."""
    shapes = {"quant_conv": (8, 8, 1, 1), "post_quant_conv": (4, 4, 1, 1)}
    for prefix, input_width, output_width in (("encoder", 3, 8), ("decoder", 4, 3)):
        shapes[f"{prefix}.conv_in"] = (32, input_width, 3, 3)
        shapes[f"{prefix}.conv_out"] = (output_width, 32, 3, 3)
        attention = f"{prefix}.mid_block.attentions.0"
        shapes |= dict.fromkeys([f"{prefix}.conv_norm_out", f"{attention}.group_norm"], (32,))
        shapes |= {f"{attention}.{layer}": (32, 32) for layer in ("query", "key", "value", "proj_attn")}
        for block in (f"{prefix}.mid_block.resnets.0", f"{prefix}.mid_block.resnets.1"):
            shapes |= dict.fromkeys([f"{block}.norm1", f"{block}.norm2"], (32,))
            shapes |= dict.fromkeys([f"{block}.conv1", f"{block}.conv2"], (32, 32, 3, 3))
    shapes["encoder.down_blocks.0.downsamplers.0.conv"] = (32, 32, 3, 3)
    shapes["decoder.up_blocks.0.upsamplers.0.conv"] = (32, 32, 3, 3)
    generator = torch.Generator().manual_seed(0)
    tensors = {
        f"{name}.weight": torch.randn(shape, generator=generator) / 10 for name, shape in shapes.items()
    }
    tensors |= {f"{name}.bias": torch.zeros(shape[0]) for name, shape in shapes.items()}
    save_file(tensors, directory / WEIGHTS.name)
    return directory
