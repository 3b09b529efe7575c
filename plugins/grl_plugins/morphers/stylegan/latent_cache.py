"""Projected latents on disk, one file per face."""

from pathlib import Path

import attrs
import numpy as np
from numpy.typing import NDArray

from grl_framework.plugin import Context
from grl_framework.plugin.files import CacheEntry, compute_file_sha256
from grl_framework.plugin.interfaces import Face
from grl_framework.plugin.timm_weights import find_local_timm_weights
from grl_plugins.morphers.stylegan import StyleGanOptions

_CACHE_VERSION = 1  # increment it when alignment or projection changes


class LatentCache:
    """Keyed by the face, the weights of both networks, and every option except `batch_size`."""

    def __init__(self, weights_path: Path, options: StyleGanOptions, context: Context) -> None:
        perceptual_path = find_local_timm_weights(options.perceptual_model, context)
        self._directory = context.personal_cache / "latents"
        self._key = (
            _CACHE_VERSION,
            compute_file_sha256(weights_path),
            perceptual_path and compute_file_sha256(perceptual_path),
            attrs.asdict(options, filter=attrs.filters.exclude("batch_size")),
            context.pretrained,
        )

    def get_entry(self, face: Face) -> CacheEntry:
        return CacheEntry.from_key(self._directory, self._key, face.image, face.landmarks.astype(np.float32))

    def read_latent(self, face: Face) -> NDArray[np.float32] | None:
        """Return the latent of `face`, or None if its entry is missing or corrupt."""
        return (self.get_entry(face).read_arrays() or {}).get("latent")

    def write_latent(self, face: Face, latent: NDArray[np.float32]) -> None:
        self.get_entry(face).write({"latent": latent})
