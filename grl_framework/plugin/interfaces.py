"""The interface of each kind of component. `contracts` checks an implementation against these."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

from attrs import frozen

from grl_framework.plugin.samples import Label, Sample

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor

# OpenCV's stubs do not keep dtypes, so these aliases document them.
type Pixels = NDArray[Any]  # uint8 RGB, (height, width, 3)
type Points = NDArray[Any]  # float (count, 2): x and y, with pixel centres on whole numbers
type Embedding = NDArray[Any]  # float32 (width,), or (count, width) for several faces
# The sampled parameters of an operation for one image: ints, floats and NumPy arrays of a fixed shape.
type Parameters = Mapping[str, Any]
# The same for a batch. An int is equal throughout the batch and stays an int. A float becomes a
# (batch, 1, 1, 1) tensor on the device, and an array gains a batch dimension.
type BatchParameters = Mapping[str, Any]


@frozen(eq=False)
class Face:
    """An upright face in a square frame, with the 68 landmarks of the iBUG scheme."""

    image: Pixels
    landmarks: Points


@frozen(eq=False)
class Detection:
    """A face that an aligner located."""

    points: Points  # both eyes, nose tip, both mouth corners; the upright image's left first
    size: float  # the width of the face's box in pixels


@frozen(eq=False)
class Outputs:
    """The network's outputs for one view of a batch, in float32."""

    logits: Sequence[Tensor]  # per head, (batch, 2), already divided by τ
    embeddings: Sequence[Tensor]  # per level, (batch, embedding_width): pooled aligned features


@frozen(eq=False)
class Loss:
    """The result of a consistency loss."""

    value: Tensor  # a scalar, weighted, added to the objective unchanged
    shown: Mapping[str, Tensor]  # scalars for the progress display and the log


class Backbone(Protocol):
    """A `torch.nn.Module` with its own two-class classifier."""

    channels: Sequence[int]  # of each stage

    def __call__(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """Map RGB in [0, 1], (batch, 3, size, size), to each stage's features and (batch, 2) logits."""

    def set_grad_checkpointing(self) -> None:
        """Enable gradient checkpointing."""


class Morpher(Protocol):
    """Must be picklable, unless it is costly or pooled: worker processes get a copy."""

    def morph(self, first: Face, second: Face, alpha: float, rng: np.random.Generator) -> Pixels:
        """Blend two faces of one frame size into that frame. `alpha` is the weight of `second`."""


@runtime_checkable
class BatchedMorpher(Morpher, Protocol):
    """A morpher that can also run in batches on the training device. Training then never calls `morph`."""

    batched: bool  # false if its options need `morph`
    interpolation: str  # of its warp. Bona fide photos are resampled bilinearly too, or else bicubically.

    def sample_parameters(
        self, first: Points, second: Points, size: int, alpha: float, rng: np.random.Generator
    ) -> Parameters:
        """Sample the parameters of one morph from the parents' 68 landmarks, in frames of `size` pixels."""

    def apply(self, first: Tensor, second: Tensor, parameters: BatchParameters) -> Tensor:
        """Morph float32 RGB in [0, 1], (batch, 3, size, size), without synchronising with the host."""


class MorphRequest(NamedTuple):
    """The arguments of one call of `Morpher.morph`."""

    first: Face
    second: Face
    alpha: float
    rng: np.random.Generator


@runtime_checkable
class BulkMorpher(Morpher, Protocol):
    """A costly or pooled morpher that is faster on several morphs at a time."""

    def morph_many(self, requests: Sequence[MorphRequest]) -> list[Pixels]:
        """Return what `morph` would for each request. There are at most 32, of one frame size."""


@runtime_checkable
class CostlyMorpher(Morpher, Protocol):
    """A morpher too slow to run at every step. Its morphs are made once, before training."""

    costly: Literal[True]


@runtime_checkable
class PooledMorpher(Morpher, Protocol):
    """A morpher that must project each face first. Its morphs are made once, before training."""

    def estimate_seconds(self, faces: Sequence[Face]) -> float:
        """Return the estimated duration of `project(faces)`; 0 if all are cached."""

    def project(self, faces: Sequence[Face], advance: Callable[[int], None]) -> None:
        """Project and cache `faces`, calling `advance` with each count of completed or cached faces."""


@runtime_checkable
class LoadsWeightsLazily(Protocol):
    """A component that loads its weights on first use instead of in its constructor."""

    def load_weights(self) -> None:
        """Load the weights now, or raise `GrlError`. `grl recipe check` calls this."""


class StyleTransfer(Protocol):
    """Works on RGB batches in [0, 1], (batch, 3, height, width), on the context's device."""

    def describe(self, styles: Tensor) -> Sequence[Any]:
        """Return the description that `restyle` needs for each style photo. Called once per style."""

    def restyle(self, images: Tensor, styles: Sequence[Any]) -> Tensor:
        """Apply `styles[i]` to `images[i]`. Returns float32 in [0, 1], of the same shape."""


@runtime_checkable
class StackedStyleTransfer(StyleTransfer, Protocol):
    """A style transfer whose `describe` returns tensors of one shape, which training stacks on the device."""

    def restyle_stacked(self, images: Tensor, styles: Tensor) -> Tensor:
        """Return `restyle(images, list(styles))`, without synchronising with the host."""


class ConsistencyLoss(Protocol):
    """A `torch.nn.Module`; its parameters, if any, are trained and checkpointed with the network."""

    def __call__(self, source: Outputs, target: Outputs, weight: float) -> Loss:
        """Return the mean over the batch. Row i of `source` and row i of `target` are one pair."""


class Dataset(Protocol):
    """Listing must not import torch: `grl recipe check` calls it.

    A dataset that generates its photos sets `reads_path = False`, and then needs no path in a recipe.
    """

    layout: str  # one line that describes the expected content of `path`

    def recognises(self, path: Path) -> bool:
        """Return whether `grl evaluate` may read `path` with this dataset without `--dataset`."""

    def samples(self, path: Path) -> Iterable[Sample]:
        """Yield the photos in a deterministic order. Raises `GrlError` if `path` has another layout."""


class Aligner(Protocol):
    """Called from several threads at once."""

    def locate(self, image: Pixels) -> list[Detection]:
        """Return the largest face and any of comparable size, largest first."""


@runtime_checkable
class PortableAligner(Aligner, Protocol):
    """An aligner whose networks are stored in a detector's file."""

    def networks(self) -> Mapping[str, bytes]:
        """Return the serialised networks, by name."""

    def load_networks(self, networks: Mapping[str, bytes]) -> None:
        """Called once, after it was built with `context.pretrained` false."""


class Recogniser(Protocol):
    """Compares faces by the Euclidean distance between embeddings. Called from several threads."""

    identity: str  # changes whenever the embeddings would: it keys their cache
    thresholds: Mapping[float, float]  # false match rate → the distance below which two faces match

    def embed(self, image: Pixels, points: Points) -> Embedding:
        """Return the embedding of the face at an aligner's five points, in a photo or an aligned frame."""


@runtime_checkable
class PhotoCondition(Protocol):
    """Changes the whole photo, before face detection. Called from several threads."""

    def alter_photo(self, photo: Pixels, points: Points, label: Label, rng: np.random.Generator) -> Pixels:
        """Return a photo of any size. `points` are the five points of the face in `photo`."""


@runtime_checkable
class CropCondition(Protocol):
    """Changes the aligned crop, which is then resized for the detector. Called from several threads."""

    def alter_crop(self, crop: Pixels, label: Label, rng: np.random.Generator) -> Pixels:
        """Return a square image of any size."""


class Scorer(Protocol):
    """An external detector, which `grl evaluate NAME` tests under the same protocols as grl's."""

    size: int  # of its upright, square input crops, in pixels
    eye_distance: float  # as a fraction of `size`: 0.33 is the face, 0.2 the whole head

    def score(self, crops: Sequence[Pixels]) -> Sequence[float]:
        """Return one score in [0, 1] for each crop, where 1 means morph."""
