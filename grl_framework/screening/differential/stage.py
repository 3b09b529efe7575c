"""The pair stage: what a detector needs, besides its network, to score pairs."""

import base64
import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import safetensors.numpy
from attrs import Factory, asdict, field, frozen

from grl_framework.faces.duplicates import PhotoSet
from grl_framework.metrics.threshold import Threshold
from grl_framework.plugin.networks import GraphRecogniser, RecogniserSettings
from grl_framework.screening.differential.fusion import PlattScaler
from grl_framework.screening.differential.identity import IdentityModel
from grl_framework.screening.stored_fields import from_stored_dict, stored_as, to_stored_dict

_RECOGNISER_PART = "grl/pairs/recogniser.base64"
_IDENTITY_PART = "grl/pairs/identity"
_DIGESTS_PART = "grl/pairs/calibrated_on"
_SIGNATURES_PART = "grl/signatures/pairs/calibrated_on"  # absent in files from grl 0.2.0


@frozen
class PairThreshold(Threshold):
    """A pair is a morph when its score is above `value`."""

    estimated: bool = False  # from each kind of evidence separately, instead of from scored pairs

    def describe(self) -> str:
        """Return one line with the value, the BPCER, its interval and the sample size."""
        value = f"{self.value:.6g}" if self.value < 0.9999 else repr(self.value)
        basis = (
            f"estimated from each kind of evidence separately, on at least {self.count} people"
            if self.estimated
            else f"set on {self.count} bona fide pairs"
        )
        return (
            f"threshold for pairs {value} for a BPCER of {100 * self.bpcer:g}%, {basis} "
            f"(95% interval {100 * self.low:.3g}% to {100 * self.high:.3g}%)"
        )


@frozen
class DistanceThresholds:
    """Thresholds on the Euclidean distance between the embeddings of a document and its reference."""

    max_duplicate: float = field(metadata=stored_as("copy"))  # only grl 0.2.0 uses it, for `same_photo`
    min_impostor: float = field(metadata=stored_as("doubtful"))  # from here on, the subjects differ
    min_morph_impostor: float = field(metadata=stored_as("strangers"))  # the same, for a suspected morph


@frozen(kw_only=True)
class PairSettings:
    """The fitted scalars of a pair stage, which the detector's header stores."""

    recogniser_name: str
    recogniser: RecogniserSettings
    network_scale: PlattScaler
    identity_scale: PlattScaler
    distances: DistanceThresholds
    subject_count: int = field(metadata=stored_as("people"))  # training subjects with two capture sessions


@frozen(eq=False, kw_only=True, slots=False)
class PairStage:
    settings: PairSettings
    encoded_graph: bytes = field(repr=False)  # the recogniser's ONNX graph, in base64
    identity: IdentityModel = field(repr=False)
    threshold: PairThreshold | None = None
    calibrated_on: PhotoSet = field(default=Factory(PhotoSet), repr=False)

    @cached_property
    def recogniser(self) -> GraphRecogniser:
        """The recogniser, built at the first pair so that scoring single photos does not load it."""
        return GraphRecogniser(base64.b64decode(self.encoded_graph), self.settings.recogniser)

    def compute_sha256(self, network_sha256: str) -> str:
        """Return the hexadecimal digest of everything that determines a pair's score."""
        settings = json.dumps(to_stored_dict(self.settings)).encode()
        parts = [network_sha256.encode(), settings, self.encoded_graph, self._serialise_identity()]
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def to_header(self) -> dict[str, Any]:
        """Return the value of the header key `pairs`."""
        threshold = to_stored_dict(self.threshold) if self.threshold else None
        return {**to_stored_dict(self.settings), "threshold": threshold}

    def to_parts(self) -> dict[str, bytes]:
        """Return the stage's binary parts by their names in a detector's file."""
        digests, signatures = self.calibrated_on.to_bytes()
        return {
            _RECOGNISER_PART: self.encoded_graph,
            _IDENTITY_PART: self._serialise_identity(),
            _DIGESTS_PART: digests,
            _SIGNATURES_PART: signatures,
        }

    @classmethod
    def from_parts(cls, header: Mapping[str, Any], parts: Mapping[str, bytes]) -> Self:
        """Invert `to_header` and `to_parts`."""
        settings = dict(header)
        threshold = settings.pop("threshold")
        return cls(
            settings=from_stored_dict(settings, PairSettings),
            encoded_graph=parts[_RECOGNISER_PART],
            identity=IdentityModel(**safetensors.numpy.load(parts[_IDENTITY_PART])),
            threshold=from_stored_dict(threshold, PairThreshold) if threshold else None,
            calibrated_on=PhotoSet.from_bytes(parts[_DIGESTS_PART], parts.get(_SIGNATURES_PART, b"")),
        )

    def _serialise_identity(self) -> bytes:
        """The field names are the tensor names: renaming one makes `from_parts` fail on stored files."""
        arrays = {name: array.copy(order="C") for name, array in asdict(self.identity).items()}
        return bytes(safetensors.numpy.save(arrays))
