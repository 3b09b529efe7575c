"""Finds and reads WCT2's two official `cat5` checkpoints."""

from collections.abc import Mapping

from torch import Tensor

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.checkpoints import read_checkpoint
from grl_framework.plugin.weights import Weights, fetch_weights

Convolutions = dict[str, tuple[Tensor, Tensor]]  # weight and bias, by the official layer name

_BASE_URL = "https://github.com/clovaai/WCT2/raw/05d17c02c6eb78a3e0afdbc1cf1d7549d4ad1543/model_checkpoints"
ENCODER_WEIGHTS = Weights(
    "wave_encoder_cat5_l4.pth",
    f"{_BASE_URL}/wave_encoder_cat5_l4.pth",
    "ebd55e09aa4f4cf6d65a0b31651f4635d23f3f9724b54791b2f072e3b371725b",
    "MIT licence",
)
DECODER_WEIGHTS = Weights(
    "wave_decoder_cat5_l4.pth",
    f"{_BASE_URL}/wave_decoder_cat5_l4.pth",
    "85086ea2da11144999446874600c419bff49c218433d1b2a4ac315c9c491f151",
    "MIT licence",
)

# Output channels, input channels and kernel size.
_LAYER_SHAPES: Mapping[Weights, Mapping[str, tuple[int, int, int]]] = {
    ENCODER_WEIGHTS: {
        "conv0": (3, 3, 1),
        "conv1_1": (64, 3, 3),
        "conv1_2": (64, 64, 3),
        "conv2_1": (128, 64, 3),
        "conv2_2": (128, 128, 3),
        "conv3_1": (256, 128, 3),
        "conv3_2": (256, 256, 3),
        "conv3_3": (256, 256, 3),
        "conv3_4": (256, 256, 3),
        "conv4_1": (512, 256, 3),
    },
    DECODER_WEIGHTS: {
        "conv4_1": (256, 512, 3),
        "conv3_4_2": (256, 5 * 256, 3),
        "conv3_3": (256, 256, 3),
        "conv3_2": (256, 256, 3),
        "conv3_1": (128, 256, 3),
        "conv2_2_2": (128, 5 * 128, 3),
        "conv2_1": (64, 128, 3),
        "conv1_2_2": (64, 5 * 64, 3),
        "conv1_1": (3, 64, 3),
    },
}


def load_convolutions(weights: Weights, context: Context) -> Convolutions:
    """The learned layers, on the CPU. The files' fixed Haar filters are not needed."""
    path = fetch_weights(weights, context)
    state = read_checkpoint(path)

    def tensor(key: str, *shape: int) -> Tensor:
        found = state.get(key) if isinstance(state, dict) else None
        if not isinstance(found, Tensor) or found.shape != shape or not found.isfinite().all():
            raise GrlError(f"{path}: not WCT2's cat5 checkpoint; it has no finite {key} of shape {shape}")
        return found.detach().float()

    return {
        name: (tensor(f"{name}.weight", outputs, inputs, size, size), tensor(f"{name}.bias", outputs))
        for name, (outputs, inputs, size) in _LAYER_SHAPES[weights].items()
    }
