"""The perceptual definition of "same photo", for leak checks, pairs and probes.

Two images are the same photo if their band-pass filtered faces agree after an affine registration, with or
without mirroring. That survives recompression, resizing, cropping and a new background. A second exposure of
the subject, or a morph of the photo, differs. Detector files store only a lossy hash of the filtered face.
"""

import hashlib
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import product
from typing import Any, Self

import cv2
import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

from grl_framework.faces.alignment import FACE_TEMPLATE, get_frame_points
from grl_framework.fileio.hashing import split_digests
from grl_framework.plugin.geometry import similarity, warp
from grl_framework.plugin.interfaces import Pixels, Points
from grl_framework.recipe.schema import FacesConfig

type FaceDetail = NDArray[np.int8]  # (80, 80)
type _Array = NDArray[Any]

# Detector files store signatures, so changing a constant in this block invalidates stored signatures.
_DETAIL_SIZE, _DETAIL_EYE_DISTANCE = 80, 32
_DETAIL_POINTS = FACE_TEMPLATE * _DETAIL_EYE_DISTANCE + (39.5, 32)
_FINE_SIGMA, _COARSE_SIGMA, _CONTRAST_SIGMA = 0.87, 1.47, 3.0
_GRID_SIZE, _GRID_STEP = 40, 1.47  # the compared region, from the eyebrows to the chin
SIGNATURE_BYTES = 32
_PROJECTION_SEED = b"grl face signature"
_PHASE_SCALE = 2.4  # radians per standard deviation of a projection; a larger value reveals less of the face

_QUANTISATION_SCALE = 32
# Initial registrations, which cover the aligner's error between copies. Offsets are in detail pixels.
_OFFSETS, _SCALES, _ANGLES = (0, -1.2, 1.2, -2.4, 2.4), (1, 0.955, 1.045), (0, -0.045, 0.045)
_REGISTRATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)
# Median for copies: 0.99. Maximum for two exposures in one studio session: 0.91; for a morph's parent: 0.82.
_MIN_REGION_AGREEMENT = 0.925

_CANDIDATE_COUNT, _STEP_COUNT = 2, 5  # signatures to register per orientation; Gauss-Newton steps
# Median for copies: 0.97. Maximum for two exposures in one studio session: 0.84; for other subjects: 0.47.
_MIN_SIGNATURE_AGREEMENT = 0.86


def extract_face_detail(frame: Pixels, faces: FacesConfig) -> FaceDetail:
    """Return the detail of the face in `frame`, an aligned frame with the geometry `faces`."""
    return extract_face_detail_at(frame, get_frame_points(faces))


def extract_face_detail_at(image: Pixels, points: Points) -> FaceDetail:
    """Return the band-pass filtered, contrast-normalised face whose five `points` are in the RGB `image`."""
    patch = warp(image, similarity(points, _DETAIL_POINTS), _DETAIL_SIZE)
    grey = cv2.cvtColor(patch.astype(np.float32), cv2.COLOR_RGB2GRAY)
    band = cv2.subtract(
        cv2.GaussianBlur(grey, (0, 0), _FINE_SIGMA), cv2.GaussianBlur(grey, (0, 0), _COARSE_SIGMA)
    )
    normalised = band / (cv2.GaussianBlur(np.abs(band), (0, 0), _CONTRAST_SIGMA) + 1)
    return np.asarray(np.rint(normalised * _QUANTISATION_SCALE).clip(-127, 127), np.int8)


def is_duplicate_face(first: FaceDetail, second: FaceDetail) -> bool:
    """Return whether two face details agree in all of 3×3 regions. The result is symmetric."""
    for query, reference in ((first, second), (second, first)):
        signs = np.sign(_sample_grid(reference.astype(np.float32), _get_transforms()[0]))
        for image in _list_orientations(query):
            transform = _get_transforms()[np.argmax(_sample_all_grids(image) @ signs.ravel())]
            if _measure_region_agreement(signs, image, transform) >= _MIN_REGION_AGREEMENT:
                return True
    return False


def compute_face_signature(detail: FaceDetail) -> bytes:
    """Return a 256-bit hash of `detail`: the signs of the sines of fixed, dithered random projections.

    This is universal quantisation (Boufounos 2012). The bits of two images correlate only if the images are
    very similar. Plain sign bits would allow a linear decoder to reconstruct a likeness of the face.
    """
    grid = _sample_grid(detail.astype(np.float32), _get_transforms()[0])
    return np.packbits(np.sin(_compute_phases(grid.reshape(1, -1))) > 0).tobytes()


class SignatureIndex:
    """Searches a list of face signatures for the photo that a face detail comes from."""

    def __init__(self, signatures: Iterable[bytes]) -> None:
        self._signs = _unpack_signs(b"".join(signatures)).reshape(-1, 8 * SIGNATURE_BYTES)

    def find_duplicate(self, detail: FaceDetail | None) -> int | None:
        """Return the index of a signature of the same photo as `detail`, or None."""
        if detail is None or not len(self._signs):
            return None
        for image in _list_orientations(detail):
            agreements = _measure_sign_agreement(self._signs, _compute_phases(_sample_all_grids(image)))
            for index in np.argsort(-agreements.max(axis=1))[:_CANDIDATE_COUNT].tolist():
                transform = _get_transforms()[agreements[index].argmax()]
                if _register_to_signature(self._signs[index], image, transform) >= _MIN_SIGNATURE_AGREEMENT:
                    return int(index)
        return None


@frozen(eq=False)
class PhotoIdentity:
    """What identifies one photo in a leak check."""

    digest: bytes = b""  # of the file; empty for decoded pixels
    face_detail: FaceDetail | None = field(default=None, repr=False)  # None without a usable face
    source_digest: bytes = b""  # of the file that a morph set re-encoded as this photo

    @property
    def digests(self) -> set[bytes]:
        return {self.digest, self.source_digest} - {b""}


@frozen
class PhotoSet:
    """Photos as a detector file stores them. `identity in photo_set` is the leak check.

    A detector from grl 0.2.0 or earlier has no signatures, so only byte-identical files match it.
    """

    digests: frozenset[bytes] = field(default=frozenset(), repr=False)
    signatures: frozenset[bytes] = field(default=frozenset(), repr=False)

    @classmethod
    def from_identities(cls, identities: Iterable[PhotoIdentity]) -> Self:
        """Collect the digests and face signatures of `identities`, which is iterated once."""
        digests, signatures = set(), set()
        for identity in identities:
            digests |= identity.digests
            if identity.face_detail is not None:
                signatures.add(compute_face_signature(identity.face_detail))
        return cls(frozenset(digests), frozenset(signatures))

    @classmethod
    def from_bytes(cls, digests: bytes, signatures: bytes = b"") -> Self:
        """Invert `to_bytes`. Raises `ValueError` if `signatures` is truncated."""
        rows = np.frombuffer(signatures, np.uint8).reshape(-1, SIGNATURE_BYTES)
        return cls(split_digests(digests), frozenset(row.tobytes() for row in rows))

    def to_bytes(self) -> tuple[bytes, bytes]:
        """Return the sorted, concatenated digests and signatures."""
        return b"".join(sorted(self.digests)), b"".join(sorted(self.signatures))

    def __contains__(self, identity: PhotoIdentity) -> bool:
        if not self.digests.isdisjoint(identity.digests):
            return True
        return self._index.find_duplicate(identity.face_detail) is not None

    def __or__(self, other: "PhotoSet") -> "PhotoSet":
        return PhotoSet(self.digests | other.digests, self.signatures | other.signatures)

    def __bool__(self) -> bool:
        return bool(self.digests or self.signatures)

    @cached_property
    def _index(self) -> SignatureIndex:
        return SignatureIndex(sorted(self.signatures))


def _sample_grid(image: _Array, transform: _Array) -> _Array:
    size = (_GRID_SIZE, _GRID_SIZE)
    return cv2.warpAffine(image, transform, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _list_orientations(detail: FaceDetail) -> list[_Array]:
    return [detail.astype(np.float32), detail[:, ::-1].astype(np.float32)]


def _unpack_signs(content: bytes) -> _Array:
    return np.unpackbits(np.frombuffer(content, np.uint8)).astype(np.float32) * 2 - 1


@cache
def _get_transforms() -> _Array:
    """Return the (225, 2, 3) initial transforms from grid to detail pixels. The first is the nominal one."""
    transforms = []
    for scale, angle, x_offset, y_offset in product(_SCALES, _ANGLES, _OFFSETS, _OFFSETS):
        linear = (
            _GRID_STEP * scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        )
        origin = (_DETAIL_SIZE - 1) / 2 - linear.sum(axis=1) * (_GRID_SIZE - 1) / 2
        transforms.append(np.c_[linear, origin + np.array([x_offset, y_offset])])
    return np.array(transforms, np.float32)


@cache
def _get_grid_coordinates() -> _Array:
    """Return the (1600, 3) homogeneous coordinates of the grid."""
    rows, columns = np.indices((_GRID_SIZE, _GRID_SIZE), np.float32).reshape(2, -1)
    return np.stack([columns, rows, np.ones_like(rows)], axis=1)


@cache
def _get_sampling_maps() -> _Array:
    """Return the x and y coordinates of the grid under every initial transform, (2, 225, 1600)."""
    return np.ascontiguousarray((_get_transforms() @ _get_grid_coordinates().T).swapaxes(0, 1))


def _sample_all_grids(image: _Array) -> _Array:
    """Return the flattened grid of every initial transform, (225, 1600)."""
    x_map, y_map = _get_sampling_maps()
    return cv2.remap(image, x_map, y_map, cv2.INTER_LINEAR)


@cache
def _get_projection() -> tuple[_Array, _Array]:
    """Return a (1600, 256) matrix and 256 dither phases. Unlike NumPy's generators, SHAKE never changes."""
    bit_count = 8 * SIGNATURE_BYTES
    content = hashlib.shake_128(_PROJECTION_SEED).digest(bit_count + SIGNATURE_BYTES * _GRID_SIZE**2)
    dither = np.frombuffer(content[:bit_count], np.uint8) * np.float32(2 * np.pi / 256)
    return _PHASE_SCALE * _unpack_signs(content[bit_count:]).reshape(-1, bit_count), dither


def _compute_phases(grids: _Array) -> _Array:
    """Map flattened grids, (n, 1600), to phases in radians, (n, 256)."""
    matrix, dither = _get_projection()
    return np.asarray(grids @ matrix / (np.linalg.norm(grids, axis=1, keepdims=True) + 1e-3) + dither)


def _measure_sign_agreement(signs: _Array, phases: _Array) -> _Array:
    """Return the magnitude-weighted agreement, in [-1, 1], of all pairs of `signs` and `phases` rows."""
    sines = np.sin(phases)
    return np.asarray(signs @ (sines / np.abs(sines).sum(axis=1, keepdims=True)).T)


def _register_to_signature(signs: _Array, image: _Array, transform: _Array) -> float:
    """Refine `transform` with Gauss-Newton steps, and return the best sign agreement."""
    image_with_gradients = np.dstack([image, *np.gradient(image)[::-1]])
    coordinates, (matrix, _) = _get_grid_coordinates(), _get_projection()
    best_agreement = 0.0
    for _ in range(_STEP_COUNT):
        values, x_slopes, y_slopes = np.hsplit(
            _sample_grid(image_with_gradients, transform).reshape(-1, 3), 3
        )
        phases = _compute_phases(values.T)
        best_agreement = max(best_agreement, _measure_sign_agreement(signs, phases).item())
        slopes = np.hstack([x_slopes * coordinates, y_slopes * coordinates]) / (np.linalg.norm(values) + 1e-3)
        # The expected curvature of the objective, signs * sin(phases), is 2 / pi at the optimum.
        step = np.linalg.lstsq(matrix.T @ slopes, signs * np.cos(phases[0]) * np.pi / 2)[0]
        transform = transform + step.reshape(2, 3)
    return best_agreement


def _measure_region_agreement(signs: _Array, image: _Array, transform: _Array) -> float:
    """Register `image` to `signs`. Return the lowest magnitude-weighted sign agreement of 3×3 regions."""
    try:
        _, registration = cv2.findTransformECC(
            signs,
            image,
            transform.copy(),
            cv2.MOTION_AFFINE,
            _REGISTRATION_CRITERIA,
            np.empty(0, np.uint8),
            1,
        )
    except cv2.error:  # the registration diverges for uncorrelated images
        return 0.0
    grid = _sample_grid(image, registration)
    # A constant region, such as a saturated cheek, has no sign to disagree with.
    return float(((_pool_regions(grid * signs, 3) + 1e-3) / (_pool_regions(np.abs(grid), 3) + 1e-3)).min())


def _pool_regions(grid: _Array, size: int) -> _Array:
    return cv2.resize(grid, (size, size), interpolation=cv2.INTER_AREA)
