"""Decoding, alignment and quality checks of one photo, without a cache."""

import threading
from collections.abc import Mapping

from attrs import evolve, frozen

from grl_framework.faces.alignment import extract_network_input, find_face, warp_to_frame
from grl_framework.faces.decoding.decoder import Photo, decode_photo
from grl_framework.faces.quality import measure_quality
from grl_framework.faces.single_face import find_only_face
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import Aligner, Pixels, Points, PortableAligner
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.schema import FacesConfig

_aligner_lock = threading.Lock()


@frozen(eq=False)
class AlignedFace:
    frame: Pixels  # (frame_size, frame_size, 3)
    points: Points  # (5, 2), in the photo's pixels


class FacePipeline:
    """Thread-safe. The aligner is built on first use, from `networks` if they are given."""

    def __init__(
        self,
        faces: FacesConfig,
        registries: Registries,
        context: Context,
        networks: Mapping[str, bytes] | None = None,
    ) -> None:
        self.faces = faces
        self._component = registries.get(faces.aligner.kind, faces.aligner.use)
        self._context = evolve(context, pretrained=not networks)
        self._networks = networks
        self._aligner: Aligner | None = None

    def align_face(self, image: Pixels, points: "Points | None" = None) -> AlignedFace:
        """Align the face at `points`, or else the detected one. Raises `UnusablePhotoError`."""
        if points is None:
            points = find_face(image, self.get_aligner())
        return AlignedFace(warp_to_frame(image, points, self.faces), points)

    def align_scorable_face(self, image: Pixels, points: "Points | None" = None) -> AlignedFace:
        """Like `align_face`, but also refuse a small second face and a face outside the quality limits."""
        face = self.align_face(image, find_only_face(image, self.get_aligner()) if points is None else points)
        if status := measure_quality(image, face.points, face.frame, self.faces).find_failure():
            raise UnusablePhotoError(status)
        return face

    def extract_crop(self, photo: Photo) -> Pixels:
        """Return the network's input, (size, size, 3). Raises `UnusablePhotoError`."""
        return extract_network_input(self.align_scorable_face(decode_photo(photo)).frame, self.faces)

    def get_aligner(self) -> Aligner:
        """Return the aligner, building it on the first call."""
        if self._aligner is None:
            with _aligner_lock:
                self._aligner = self._aligner or self._build_aligner()
        return self._aligner

    def get_aligner_networks(self) -> Mapping[str, bytes]:
        """Return the networks to store in a detector file; empty unless the aligner is portable."""
        aligner = self.get_aligner()
        return aligner.networks() if isinstance(aligner, PortableAligner) else {}

    @property
    def aligner_package(self) -> str:
        return self._component.provider.partition(":")[0]

    def _build_aligner(self) -> Aligner:
        aligner: Aligner = self._component.build(self.faces.aligner.options, self._context)
        if self._networks and isinstance(aligner, PortableAligner):
            aligner.load_networks(self._networks)
        return aligner
