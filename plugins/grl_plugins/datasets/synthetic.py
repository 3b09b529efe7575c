"""Procedurally rendered faces with known landmarks, so that a run needs no real photos."""

import hashlib
import inspect
from pathlib import Path

import cv2
import numpy as np

from grl_framework.plugin import Context, GrlError, Label, Sample
from grl_framework.plugin.files import replacing
from grl_framework.plugin.geometry import transform_points
from grl_plugins.datasets import SyntheticOptions
from grl_plugins.datasets.face_parameters import sample_face_parameters
from grl_plugins.datasets.rendering import render_face, sample_scene

ATTACK_NAME = "drawn_blend"
_PNG_TRAILER = b"IEND\xaeB`\x82"


class SyntheticDataset:
    """The `drawn` dataset."""

    layout = "nothing: the faces are drawn into the cache"
    reads_path = False

    def __init__(self, options: SyntheticOptions, context: Context) -> None:
        self._options = options
        self._directory = context.cache / "drawn" / f"{_compute_renderer_digest()}-{options.size}px"

    def recognises(self, path: Path) -> bool:
        return False

    def samples(self, path: Path) -> list[Sample]:
        options = self._options
        if options.morphs and options.people < 2:
            raise GrlError(f"morphs ({options.morphs}) requires people >= 2, not {options.people}")
        subject_indices = range(options.first_person, options.first_person + options.people)
        samples = [
            self._build_sample((index,), photo_index)
            for index in subject_indices
            for photo_index in range(options.photos)
        ]
        for photo_index in range(options.morphs):
            # The first parent cycles through the subjects, and every cycle changes the pairing.
            cycle, first = divmod(photo_index, len(subject_indices))
            second = (first + 1 + cycle % (len(subject_indices) - 1)) % len(subject_indices)
            samples.append(self._build_sample((subject_indices[first], subject_indices[second]), photo_index))
        return samples

    def _build_sample(self, subject_indices: tuple[int, ...], photo_index: int) -> Sample:
        photo_path = (
            self._directory / f"{'+'.join(f'{index:04d}' for index in subject_indices)}_{photo_index}.png"
        )
        landmarks_path = photo_path.with_suffix(".npy")
        if not _is_cache_entry_complete(photo_path, landmarks_path):
            try:
                self._render_sample(subject_indices, photo_index, photo_path, landmarks_path)
            except OSError as error:
                raise GrlError(
                    f"cannot write to {self._directory} ({error.strerror}); set GRL_CACHE"
                ) from error
        label, attack = (Label.MORPH, ATTACK_NAME) if len(subject_indices) > 1 else (Label.BONA_FIDE, "")
        first, *other_ids = (f"drawn:{index}" for index in subject_indices)
        return Sample(
            photo_path, label, attack, first, other_ids[0] if other_ids else "", landmarks=landmarks_path
        )

    def _render_sample(
        self, subject_indices: tuple[int, ...], photo_index: int, photo_path: Path, landmarks_path: Path
    ) -> None:
        """Render the subjects at their mean shape and average them, without any morpher plugin."""
        subjects = [sample_face_parameters(index) for index in subject_indices]
        shape = np.mean([subject.landmarks for subject in subjects], axis=0)
        scene = sample_scene(self._options.size, np.random.default_rng([*subject_indices, photo_index, 2]))
        renderings = [render_face(subject, shape, scene) for subject in subjects]
        image = cv2.addWeighted(renderings[0], 0.5, renderings[-1], 0.5, 0)
        with replacing(landmarks_path, durable=False) as temporary_path:
            np.save(temporary_path, transform_points(shape, scene.pose))
        with replacing(photo_path, durable=False) as temporary_path:
            temporary_path.write_bytes(
                cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
            )


def _is_cache_entry_complete(photo_path: Path, landmarks_path: Path) -> bool:
    """A crash or a full disk can leave a cache file truncated."""
    try:
        np.load(landmarks_path, allow_pickle=False)
        return photo_path.read_bytes().endswith(_PNG_TRAILER)
    except (OSError, ValueError, EOFError):
        return False


def _compute_renderer_digest() -> str:
    """Hash the rendering source, so that the cache never serves another version's faces."""
    sources = (
        Path(inspect.getfile(definition)).read_bytes()
        for definition in (sample_face_parameters, render_face, SyntheticDataset)
    )
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]
