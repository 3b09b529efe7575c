"""The contents of a detector's file, independent of its storage format."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal

from attrs import Factory, field, frozen
from numpy.typing import NDArray

from grl_framework.faces.duplicates import PhotoSet
from grl_framework.metrics.threshold import Threshold
from grl_framework.recipe.parser import to_tables
from grl_framework.recipe.schema import FacesConfig, TextureConfig
from grl_framework.screening.artifact.model_card import ModelCard
from grl_framework.screening.differential.stage import PairStage
from grl_framework.screening.stored_fields import to_stored_dict


@frozen(eq=False, kw_only=True)
class StoredNetwork:
    """A trained network, as an ONNX graph for scoring, as weights for training, or as both."""

    backbone: dict[str, Any]  # the recipe's [backbone] table; only `weights` need its plugin
    package: str = ""  # the distribution that provides the backbone
    texture: TextureConfig | None = None  # None without a texture expert
    mirror_average: bool
    precision: Literal["float32", "int8"] = "float32"  # of `graph`
    graph: bytes = field(default=b"", repr=False)
    weights: Mapping[str, NDArray[Any]] = field(factory=dict, repr=False)

    @property
    def is_trainable(self) -> bool:
        """Whether `training.start_from` can read the weights, from `weights` or from `graph`."""
        # An int8 graph needs its JSON weight index. grl 0.2.0 folded float32 weights into onnx::* tensors.
        has_named_weights = (
            b'"backbone.' in self.graph if self.precision == "int8" else b"onnx::" not in self.graph
        )
        return bool(self.weights) or has_named_weights

    def compute_sha256(self) -> str:
        """Return the hexadecimal digest of `graph`, or of `weights` if there is no graph."""
        digest = hashlib.sha256(self.graph)
        if not self.graph:
            for name in sorted(self.weights):
                digest.update(self.weights[name].tobytes())
        return digest.hexdigest()


@frozen(kw_only=True)
class Provenance:
    """The photos that trained a detector and set its threshold for single photos, and its card."""

    trained_on: PhotoSet = field(default=Factory(PhotoSet), repr=False)
    calibrated_on: PhotoSet = field(default=Factory(PhotoSet), repr=False)
    card: ModelCard = Factory(ModelCard)


@frozen(eq=False, kw_only=True)
class DetectorFile:
    faces: FacesConfig
    aligner_package: str = ""
    aligner_networks: Mapping[str, bytes] = field(factory=dict, repr=False)
    network: StoredNetwork
    threshold: Threshold | None = None
    provenance: Provenance = Factory(Provenance)
    pair_stage: PairStage | None = None

    def describe(self) -> dict[str, Any]:
        """Return the JSON values that `grl info --json` prints."""
        network, sha256 = self.network, self.network.compute_sha256()
        return {
            "sha256": sha256,
            "pair_sha256": self.pair_stage and self.pair_stage.compute_sha256(sha256),
            "backbone": network.backbone,
            "texture": to_tables(network.texture),
            "precision": network.precision,
            "mirror_average": network.mirror_average,
            "needs_torch": not network.graph,
            "trainable": network.is_trainable,
            "faces": to_tables(self.faces),
            "threshold": to_tables(self.threshold),
            "pairs": self.pair_stage and self.pair_stage.to_header(),
            "training_files": len(self.provenance.trained_on.digests),
            **to_stored_dict(self.provenance.card),
        }
