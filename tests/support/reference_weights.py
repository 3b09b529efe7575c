"""Stand-ins for the published weights: the random ones behind the official programs' reference outputs."""

import json
import math
import shutil
from itertools import product

import numpy as np
import torch

from grl_plugins.style_transfers.wct2_checkpoints import _LAYER_SHAPES

_TAPS = {"L": torch.tensor([1.0, 1.0]), "H": torch.tensor([-1.0, 1.0])}


def write_wct2_checkpoints(shared, folder):
    """Write both `cat5` checkpoints into `folder`, under their official names, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, shapes in json.loads((shared / "reference/wct2_checkpoint_keys.json").read_text()).items():
        random = np.random.RandomState(0)
        state = {key: _create_tensor(key, shapes[key], random) for key in sorted(shapes)}
        torch.save(state, folder / name, _use_new_zipfile_serialization=False)  # the format of 2019
    return folder


def write_reference_weights(shared, folder):
    """Make `folder` a weights folder for both `wct2` and `stylegan`, and return it."""
    write_wct2_checkpoints(shared, folder)
    shutil.copyfile(shared / "reference/stylegan2_tiny.pkl", folder / "ffhq.pkl")
    return folder


def write_random_wct2(folder):
    """Checkpoints of the right shapes, for timing where the reference files are absent."""
    random = np.random.RandomState(0)
    for weights, layers in _LAYER_SHAPES.items():
        shapes = {}
        for name, (outputs, inputs, size) in layers.items():
            shapes |= {f"{name}.weight": (outputs, inputs, size, size), f"{name}.bias": (outputs,)}
        for level, channels in ((1, 64), (2, 128), (3, 256)):
            for block, band in product(("pool", "recon_block"), ("LL", "LH", "HL", "HH")):
                shapes[f"{block}{level}.{band}.weight"] = (channels, 1, 2, 2)
        torch.save(
            {key: _create_tensor(key, shape, random) for key, shape in shapes.items()}, folder / weights.name
        )
    return folder


def _create_tensor(key, shape, random):
    if not key.startswith("conv"):
        down, across = key.split(".")[1]
        return (torch.outer(_TAPS[down], _TAPS[across]) / 2).expand(shape)
    scale = math.sqrt(2 / math.prod(shape[1:])) if key.endswith("weight") else 0.05
    return torch.from_numpy((random.standard_normal(shape) * scale).astype(np.float32))
