"""Each check accepts a minimal valid component, and rejects it after one attribute is replaced."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from grl_framework.plugin import Component, Kind, Label, Sample
from grl_framework.plugin.contracts import ContractError, check_component
from grl_framework.plugin.geometry import warp
from grl_framework.plugin.interfaces import Detection, Loss

POINTS = np.array([[20.0, 20], [40, 20], [30, 30], [22, 40], [38, 40]])
COUNTER = itertools.count()


class Morpher:
    def morph(self, first, second, alpha, rng):
        return ((1 - alpha) * first.image + alpha * second.image).astype(np.uint8)


class PooledMorpher(Morpher):
    def estimate_seconds(self, faces):
        return 0

    def project(self, faces, advance):
        advance(len(faces))


class BulkMorpher(Morpher):
    def morph_many(self, requests):
        return [self.morph(*request) for request in requests]


class BatchedMorpher(Morpher):
    batched, interpolation = True, "bilinear"

    def sample_parameters(self, first, second, size, alpha, rng):
        return {"alpha": alpha}

    def apply(self, first, second, parameters):
        return first.lerp(second, parameters["alpha"])


class Backbone(torch.nn.Module):
    channels = (4,)

    def __init__(self):
        super().__init__()
        self.convolution = torch.nn.Conv2d(3, 4, 1)

    def forward(self, images):
        features = self.convolution(images)
        return [features], self.compute_logits(features)

    def compute_logits(self, features):
        return features[:, :2, 0, 0]


class StyleTransfer:
    def describe(self, styles):
        return list(styles)

    def restyle(self, images, styles):
        return (images + torch.stack(styles)) / 2


class ConsistencyLoss(torch.nn.Module):
    def forward(self, source, target, weight):
        return Loss(self.reduce_differences(source.logits[0] - target.logits[0]), {})

    def reduce_differences(self, differences):
        return differences.square().mean()


class Dataset:
    layout = "one file"

    def recognises(self, path):
        return True

    def samples(self, path):
        return [Sample(path, Label.BONA_FIDE)]


class Aligner:
    points = POINTS

    def locate(self, image):
        return [Detection(self.points, 40)] if image.any() else []


class Recogniser:
    identity, thresholds = "test", {0.001: 0.5, 0.01: 0.6}

    def embed(self, image, points):
        return warp(image, np.c_[np.eye(2), -points[0]], 8).ravel().astype(np.float32)


class Condition:
    def alter_crop(self, crop, label, rng):
        return crop // 2


class Scorer:
    size, eye_distance = 64, 0.33

    def score(self, crops):
        return [crop[0, 0, 0] / 255 for crop in crops]


KINDS = {
    **dict.fromkeys([Morpher, PooledMorpher, BulkMorpher, BatchedMorpher], Kind.MORPHER),
    Backbone: Kind.BACKBONE,
    StyleTransfer: Kind.STYLE_TRANSFER,
    ConsistencyLoss: Kind.CONSISTENCY_LOSS,
    Dataset: Kind.DATASET,
    Aligner: Kind.ALIGNER,
    Recogniser: Kind.RECOGNISER,
    Condition: Kind.CONDITION,
    Scorer: Kind.SCORER,
}
EXAMPLES = {Kind.DATASET: Path(__file__), Kind.ALIGNER: np.ones((64, 64, 3), np.uint8)}
# The class, the attribute to replace, its value, and the expected message.
VIOLATIONS = [
    (Morpher, "morph", lambda _, first, *__: first.image // (2 + next(COUNTER) % 9), "randomness"),
    (Morpher, "morph", lambda _, first, *__: first.image / 2, "must return uint8"),
    (Morpher, "morph", lambda _, first, *__: first.image, "must differ"),
    (Morpher, "morph", lambda _, first, second, *__: second.landmarks.fill(0) or second.image, "modified"),
    (Morpher, "__getstate__", lambda _: {"function": lambda: None}, "picklable"),
    (PooledMorpher, "project", lambda *_: None, "report each face"),
    (PooledMorpher, "estimate_seconds", lambda *_: 1, "must be 0"),
    (BulkMorpher, "morph_many", lambda *_: [], "one morph per request"),
    (BulkMorpher, "morph_many", lambda self, requests: [self.morph(*requests[0])] * 2, "in order"),
    (BatchedMorpher, "sample_parameters", lambda *_: {"alpha": "half"}, "'alpha' must be an int"),
    (BatchedMorpher, "sample_parameters", lambda *_: {"alpha": 1 / (2 + next(COUNTER))}, "randomness"),
    (
        BatchedMorpher,
        "sample_parameters",
        lambda *arguments: {"alpha": 0.5, "mask": np.ones(int(10 * arguments[4]))},
        "'mask' must have a fixed shape",
    ),
    (BatchedMorpher, "apply", lambda _, first, second, __: second.double(), "must return float32"),
    (BatchedMorpher, "apply", lambda _, first, second, __: second * 255, r"in \[0, 1\]"),
    (BatchedMorpher, "apply", lambda _, first, second, __: first, "must change"),
    (
        BatchedMorpher,
        "apply",
        lambda _, first, second, parameters: first.lerp(second, parameters["alpha"][0]),
        "independent of its batch",
    ),
    (Backbone, "channels", (8,), r"`channels` must be \[4\]"),
    (Backbone, "compute_logits", lambda _, features: features[:, :1, 0, 0], r"\(batch, 2\)"),
    (Backbone, "compute_logits", lambda _, features: features[:, :2, 0, 0] + len(features), "its batch"),
    (
        Backbone,
        "forward",
        lambda _, images: ([images.requires_grad_()[:, [0] * 4]], images[:, :2, 0, 0]),
        "DDP",
    ),
    (StyleTransfer, "describe", lambda _, styles: [styles], "one description per style"),
    (StyleTransfer, "restyle", lambda _, images, __: images * 2, r"in \[0, 1\]"),
    (StyleTransfer, "restyle", lambda _, images, __: images.mul_(0.5), "modified"),
    (StyleTransfer, "restyle_stacked", lambda _, images, __: images, "must agree"),
    (ConsistencyLoss, "reduce_differences", lambda _, values: values.square().sum(), "mean over pairs"),
    (ConsistencyLoss, "reduce_differences", lambda _, values: values.exp().mean(), "finite"),
    (ConsistencyLoss, "reduce_differences", lambda _, values: values.detach().mean(), "gradient must reach"),
    (Dataset, "samples", lambda _, path: [Sample(path, Label.MORPH)] * 2, "listed twice"),
    (Dataset, "samples", lambda _, path: [Sample(path.parent, Label.MORPH)], "must be a file"),
    (Dataset, "samples", lambda _, path: [Sample(path, Label.BONA_FIDE, subject2="a")], "only a morph"),
    (Aligner, "locate", lambda *_: [Detection(POINTS, 40)], "blank image"),
    (Aligner, "points", POINTS[[1, 0, 2, 4, 3]], "left eye"),
    (Aligner, "points", POINTS[[3, 4, 2, 0, 1]], "eyes, nose, mouth"),
    (Recogniser, "thresholds", {0.001: 0.6, 0.01: 0.5}, "must increase"),
    (Recogniser, "embed", lambda _, image, __: image[0, :8, 0], "float32 vector"),
    (Recogniser, "embed", lambda _, image, __: np.float32(image[0, :32, 0]), "at `points`"),
    (Condition, "alter_photo", lambda *_: None, "exactly one"),
    (Condition, "alter_crop", lambda _, crop, *__: crop[1:], "square"),
    (Condition, "alter_crop", lambda _, crop, *__: crop, "must differ"),
    (Scorer, "size", 8, "between 32 and 2048, not 8"),
    (Scorer, "score", lambda _, crops: [2.0] * len(crops), r"in \[0, 1\]"),
    (Scorer, "score", lambda _, crops: [1 / len(crops)] * len(crops), "its batch"),
]


@pytest.fixture
def check_instance(monkeypatch):
    def run_check(kind, instance):
        monkeypatch.setattr(sys.modules[__name__], "create_instance", lambda *_: instance, raising=False)
        check_component(
            Component(kind, "test", "", f"{__name__}:create_instance"), example=EXAMPLES.get(kind)
        )

    return run_check


@pytest.mark.parametrize(
    ("cls", "attribute", "value", "message"),
    VIOLATIONS,
    ids=[f"{cls.__name__}.{attribute}" for cls, attribute, *_ in VIOLATIONS],
)
def test_check_component_rejects_a_violation(check_instance, monkeypatch, cls, attribute, value, message):
    check_instance(KINDS[cls], cls())
    monkeypatch.setattr(cls, attribute, value, raising=False)
    with pytest.raises(ContractError, match=message):
        check_instance(KINDS[cls], cls())


def test_check_component_rejects_an_invalid_command(check_instance):
    def supported_command(count: int): ...
    def unsupported_command(count: int | str): ...

    check_instance(Kind.COMMAND, supported_command)
    for command, message in [("text", "must be a function"), (unsupported_command, "Typer must support")]:
        with pytest.raises(ContractError, match=message):
            check_instance(Kind.COMMAND, command)
