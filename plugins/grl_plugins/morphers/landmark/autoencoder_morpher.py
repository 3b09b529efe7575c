"""The `autoencoder` morpher: a landmark morph, reconstructed by a generative autoencoder."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.image_ops import copy_to_device, resize_images, to_float_images, to_pixels
from grl_framework.plugin.interfaces import Face, MorphRequest, Pixels
from grl_framework.plugin.precision import has_bfloat16
from grl_framework.plugin.weights import Weights, fetch_weights
from grl_plugins.morphers.landmark import AutoencoderOptions
from grl_plugins.morphers.landmark.autoencoder import Autoencoder
from grl_plugins.morphers.landmark.morphers import FaceMorpher

WEIGHTS = Weights(
    "sd-vae-ft-mse.safetensors",
    "https://huggingface.co/stabilityai/sd-vae-ft-mse/resolve/31f26fdeee1355a5c34592e401dd41e45d25a493/"
    "diffusion_pytorch_model.safetensors",
    "a1d993488569e928462932c8c38a0760b874d166399b14414135bd9c42df5815",
    "Stability AI, MIT licence",
)
_PIXELS_PER_BATCH = 2**20


class AutoencoderMorpher(FaceMorpher):
    costly = True

    def __init__(self, options: AutoencoderOptions, context: Context) -> None:
        super().__init__(options, context)
        self._size = options.size
        self._context = context
        self._device = torch.device(context.device)
        self._dtype = torch.bfloat16 if has_bfloat16(self._device) else torch.float32

    def morph(self, first: Face, second: Face, alpha: float, rng: np.random.Generator) -> Pixels:
        return self.morph_many([MorphRequest(first, second, alpha, rng)])[0]

    @torch.inference_mode()
    def morph_many(self, requests: Sequence[MorphRequest]) -> list[Pixels]:
        blend_landmarks = super().morph
        blends = to_float_images(
            copy_to_device(np.stack([blend_landmarks(*request) for request in requests]), self._device)
        )
        reduced = resize_images(blends, self._size)
        # A CPU gains nothing from a batch, whose activations would take gigabytes.
        batch_size = 1 if self._device.type == "cpu" else max(1, _PIXELS_PER_BATCH // self._size**2)
        reconstructed = torch.cat([self._reconstruct(batch) for batch in reduced.split(batch_size)])
        # Only the decoder's change is enlarged: the blur of a resized frame would indicate the label.
        return list(to_pixels(blends + resize_images(reconstructed - reduced, blends.shape[-1])))

    @torch.inference_mode()
    def load_weights(self) -> None:
        """Load the autoencoder, and check its tensors on a small image."""
        self._reconstruct(torch.zeros(1, 3, 32, 32, device=self._device))

    def _reconstruct(self, images: Tensor) -> Tensor:
        """Encode and decode RGB in [0, 1], (batch, 3, size, size)."""
        inputs = (images * 2 - 1).to(self._dtype, memory_format=torch.channels_last)
        try:
            return (self._autoencoder.reconstruct(inputs).float().clamp(-1, 1) + 1) / 2
        except (KeyError, safetensors.SafetensorError) as error:
            raise GrlError(f"{WEIGHTS.name} is not the file published at {WEIGHTS.url}: {error}") from error

    @cached_property
    def _autoencoder(self) -> Autoencoder:
        """Loaded lazily: a run whose morphs are all cached needs no weights."""
        tensors = safetensors.torch.load_file(fetch_weights(WEIGHTS, self._context))
        return Autoencoder({name: tensor.to(self._device, self._dtype) for name, tensor in tensors.items()})
