"""Cached per-file facts for the leak and shortcut checks."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from attrs import frozen

from grl_framework.data.audit.source_digests import get_source_digest
from grl_framework.faces.cache import FaceCache, raise_if_out_of_memory
from grl_framework.faces.decoding.decoder import convert_to_upright_rgb, open_photo
from grl_framework.faces.duplicates import (
    PhotoIdentity,
    PhotoSet,
    SignatureIndex,
    compute_face_signature,
    extract_face_detail_at,
)
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.fileio.cache import Arrays
from grl_framework.fileio.hashing import compute_file_digest
from grl_framework.plugin import Label, Sample
from grl_framework.progress import Progress, map_with_progress

_CACHE_VERSION = 2  # increment when a code change alters a fingerprint


@frozen(eq=False)
class Fingerprint:
    """The identity and the encoding properties of one photo file."""

    identity: PhotoIdentity
    pixel_count: int
    file_size: int  # in bytes
    jpeg_step: float  # the mean luminance quantisation step; 0 for other formats


type Fingerprints = Mapping[Path, Fingerprint]


def compute_fingerprints(
    photos: Iterable[Sample | Path], face_cache: FaceCache, progress: Progress
) -> Fingerprints:
    """Return the fingerprint of every decodable photo, by path. Unchanged files are read from the cache."""
    samples: dict[Path, Sample] = {}
    for photo in photos:
        sample = photo if isinstance(photo, Sample) else Sample(photo, Label.BONA_FIDE)
        samples.setdefault(sample.path, sample)
    fingerprints = map_with_progress(
        progress, "Auditing", lambda sample: _load_fingerprint(sample, face_cache), list(samples.values())
    )
    return {path: fingerprint for path, fingerprint in zip(samples, fingerprints, strict=True) if fingerprint}


def find_known_photos(
    fingerprints: Fingerprints, photo_set: PhotoSet, paths: Iterable[Path] | None = None
) -> list[Path]:
    """Return those of `paths` (default: all) that are in `photo_set`, such as `Provenance.trained_on`."""
    return [
        path
        for path in dict.fromkeys(fingerprints if paths is None else paths)
        if path in fingerprints and fingerprints[path].identity in photo_set
    ]


def build_photo_set(fingerprints: Fingerprints, paths: Iterable[Path]) -> PhotoSet:
    """Return the `PhotoSet` of the decodable photos among `paths`."""
    return PhotoSet.from_identities(fingerprints[path].identity for path in paths if path in fingerprints)


def find_duplicate_photos(
    fingerprints: Fingerprints, first_paths: Iterable[Path], second_paths: Iterable[Path]
) -> Iterator[tuple[Path, Path]]:
    """Yield (first path, second path) for every second photo that is the same photo as a first one."""
    path_by_digest: dict[bytes, Path] = {}
    indexed_paths, signatures = [], []
    for path in filter(fingerprints.__contains__, first_paths):
        identity = fingerprints[path].identity
        path_by_digest |= dict.fromkeys(identity.digests, path)
        if identity.face_detail is not None:
            indexed_paths.append(path)
            signatures.append(compute_face_signature(identity.face_detail))
    signature_index = SignatureIndex(signatures)
    for path in filter(fingerprints.__contains__, second_paths):
        identity = fingerprints[path].identity
        if shared_digests := [digest for digest in identity.digests if digest in path_by_digest]:
            yield path_by_digest[min(shared_digests)], path
        elif (index := signature_index.find_duplicate(identity.face_detail)) is not None:
            yield indexed_paths[index], path


def _load_fingerprint(sample: Sample, face_cache: FaceCache) -> Fingerprint | None:
    entry = face_cache.get_sample_entry(sample, "fingerprint", _CACHE_VERSION)
    try:
        arrays = entry.load_or_compute(lambda: _compute_fingerprint_arrays(sample, face_cache))
    except UnusablePhotoError as error:  # face preparation reports the status
        raise_if_out_of_memory(error, sample.path)
        return None
    identity = PhotoIdentity(arrays["digest"].tobytes(), arrays.get("face_detail"), get_source_digest(sample))
    pixel_count, file_size, jpeg_step = arrays["properties"].tolist()
    return Fingerprint(identity, int(pixel_count), int(file_size), jpeg_step)


def _compute_fingerprint_arrays(sample: Sample, face_cache: FaceCache) -> Arrays:
    with open_photo(sample.path) as opened_image:
        jpeg_step = np.mean(getattr(opened_image, "quantization", {}).get(0, [0]))
        properties = [opened_image.width * opened_image.height, sample.path.stat().st_size, jpeg_step]
        image = convert_to_upright_rgb(opened_image)
    arrays: Arrays = {
        "digest": np.frombuffer(compute_file_digest(sample.path), np.uint8),
        "properties": np.array(properties, np.float64),
    }
    if (points := face_cache.locate_face(sample, image)) is not None:
        arrays["face_detail"] = extract_face_detail_at(image, points)
    return arrays
