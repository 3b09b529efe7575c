"""The `stylegan` morpher: project each face once, then interpolate."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.image_ops import to_pixels
from grl_framework.plugin.interfaces import Face, MorphRequest, Pixels
from grl_framework.plugin.weights import Weights, fetch_weights
from grl_plugins.morphers.stylegan import StyleGanOptions
from grl_plugins.morphers.stylegan.alignment import warp_from_ffhq, warp_to_ffhq
from grl_plugins.morphers.stylegan.generator import Generator, load_generator
from grl_plugins.morphers.stylegan.latent_cache import LatentCache
from grl_plugins.morphers.stylegan.projection import Projector

FFHQ_WEIGHTS = Weights(
    "ffhq.pkl",
    "https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/ffhq.pkl",
    "a205a346e86a9ddaae702e118097d014b7b8bd719491396a162cca438f2f524c",
    "382 MB, NVIDIA's non-commercial licence",
)
_TIMED_STEP_COUNT = 2


class StyleGanMorpher:
    """A `PooledMorpher` and `BulkMorpher`. It fetches and loads each network when it is first needed."""

    def __init__(self, options: StyleGanOptions, context: Context) -> None:
        self._options = options
        self._context = context

    def load_weights(self) -> None:
        """Load the generator and the perceptual network."""
        with self._use_full_precision():
            _ = self._projector

    def estimate_seconds(self, faces: Sequence[Face]) -> float:
        """Return the duration of `project(faces)`, extrapolated from a few steps on one batch."""
        uncached_faces = self._find_uncached_faces(faces)
        if not uncached_faces:
            return 0.0
        batch = uncached_faces[: self._options.batch_size]
        with self._use_full_precision():
            targets = self._build_targets(batch)
            self._projector(targets, 1).cpu()  # a warm-up; the copy synchronises with a GPU
            start_time = time.perf_counter()
            self._projector(targets, _TIMED_STEP_COUNT).cpu()
        step_seconds = (time.perf_counter() - start_time) / _TIMED_STEP_COUNT
        return step_seconds * self._options.steps * len(uncached_faces) / len(batch)

    def project(self, faces: Sequence[Face], advance: Callable[[int], None]) -> None:
        """Cache the latents of `faces`. `advance` receives the count of cached faces, then of each batch."""
        uncached_faces = self._find_uncached_faces(faces)
        advance(len(faces) - len(uncached_faces))
        for batch in itertools.batched(uncached_faces, self._options.batch_size):
            with self._use_full_precision():
                latents = self._projector(self._build_targets(batch), self._options.steps).cpu()
            if not latents.isfinite().all():
                raise GrlError(
                    f"projection diverged; lower stylegan's learning_rate ({self._options.learning_rate:g}) "
                    f"or check {self._weights_path}"
                )
            for face, latent in zip(batch, latents.numpy(), strict=True):
                self._cache.write_latent(face, latent)
            advance(len(batch))

    def morph(self, first: Face, second: Face, alpha: float, rng: np.random.Generator) -> Pixels:
        """Return the morph in the parents' frame. `alpha` is the weight of `second`."""
        return self.morph_many([MorphRequest(first, second, alpha, rng)])[0]

    def morph_many(self, requests: Sequence[MorphRequest]) -> list[Pixels]:
        """Return one morph per request, synthesised in batches of `batch_size`. Projects uncached parents."""
        for first, second, *_ in requests:
            if first.image.shape != second.image.shape:
                raise GrlError(
                    f"stylegan needs frames of one size, not {first.image.shape} and {second.image.shape}"
                )
        self.project(
            [face for request in requests for face in (request.first, request.second)], lambda _: None
        )
        batches = itertools.batched(requests, self._options.batch_size)
        images = (image for batch in batches for image in self._synthesise_images(batch))
        with ThreadPoolExecutor(self._options.batch_size) as executor:  # composites during the next synthesis
            return list(executor.map(_composite_morph, images, requests))

    def _synthesise_images(self, requests: Sequence[MorphRequest]) -> Pixels:
        """Return uint8 (len(requests), size, size, 3), at the generator's size."""
        with self._use_full_precision():
            latents = [
                self._read_latent(first).lerp(self._read_latent(second), alpha)
                for first, second, alpha, _ in requests
            ]
            return to_pixels((self._generator(torch.stack(latents).to(self._context.device)) + 1) / 2)

    def _read_latent(self, face: Face) -> Tensor:
        return torch.tensor(self._cache.read_latent(face))

    def _find_uncached_faces(self, faces: Sequence[Face]) -> list[Face]:
        """Return the distinct faces that have no cached latent."""
        for face in faces:
            _validate_face(face)
        by_entry = {self._cache.get_entry(face): face for face in faces}
        return [face for face in by_entry.values() if self._cache.read_latent(face) is None]

    def _build_targets(self, faces: Sequence[Face]) -> Tensor:
        aligned = torch.from_numpy(np.stack([warp_to_ffhq(face, self._generator.size) for face in faces]))
        return aligned.to(self._context.device).permute(0, 3, 1, 2).contiguous() / 127.5 - 1

    @contextmanager
    def _use_full_precision(self) -> Iterator[None]:
        """Use float32 with gradients: cached latents must not depend on the caller's mode."""
        device_type = torch.device(self._context.device).type
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device_type, enabled=False):
            yield

    @cached_property
    def _weights_path(self) -> Path:
        return fetch_weights(FFHQ_WEIGHTS, self._context)

    @cached_property
    def _cache(self) -> LatentCache:
        return LatentCache(self._weights_path, self._options, self._context)

    @cached_property
    def _generator(self) -> Generator:
        return load_generator(self._weights_path).to(self._context.device)

    @cached_property
    def _projector(self) -> Projector:
        return Projector(self._generator, self._options, self._context)


def _composite_morph(generated: Pixels, request: MorphRequest) -> Pixels:
    first, second, alpha, _ = request
    landmarks = (1 - alpha) * first.landmarks + alpha * second.landmarks
    return warp_from_ffhq(generated, landmarks, (first if alpha <= 0.5 else second).image)


def _validate_face(face: Face) -> None:
    image, size = face.image, len(face.image)
    if image.shape != (size, size, 3) or image.dtype != np.uint8:
        raise GrlError(f"stylegan needs a square uint8 RGB frame, not {image.dtype} {image.shape}")
    if face.landmarks.shape != (68, 2) or not (np.abs(face.landmarks - size / 2) <= size).all():
        raise GrlError(f"stylegan needs 68 finite landmarks in or near the face's frame of {size} px")
