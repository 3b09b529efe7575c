import numpy as np
import pytest

from grl_framework.plugin import Context, GrlError, Kind
from grl_framework.plugin.contracts import check_component
from tests.support.onnx_networks import RED_AND_GREEN_WEIGHTS, RED_WEIGHTS, write_linear_network


def compute_sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


@pytest.fixture
def score_orange_crop(registries, tmp_path):
    def build_and_score(weights, **options):
        component = registries.get(Kind.SCORER, "onnx")
        options = component.options(str(write_linear_network(tmp_path / "m.onnx", weights)), **options)
        crop = np.full((64, 64, 3), (204, 102, 51), np.uint8)
        return component.build(options, Context()).score([crop])[0]

    return build_and_score


@pytest.mark.parametrize(
    ("weights", "options", "expected"),
    [
        (RED_WEIGHTS, {"pixels": "0..1", "output": "probabilities"}, 0.8),
        (RED_WEIGHTS, {"pixels": "0..1", "output": "probabilities", "morph_class": 0}, 0.2),
        (RED_WEIGHTS, {"pixels": "0..1", "output": "probabilities", "channels": "bgr"}, 0.2),
        (RED_WEIGHTS, {"pixels": "-1..1", "output": "logits"}, compute_sigmoid(0.6)),
        (RED_WEIGHTS, {"pixels": "imagenet", "output": "logits"}, compute_sigmoid((0.8 - 0.485) / 0.229)),
        (RED_AND_GREEN_WEIGHTS, {"pixels": "0..1", "output": "logits"}, compute_sigmoid(0.4)),
        (
            RED_AND_GREEN_WEIGHTS,
            {"pixels": "0..1", "output": "logits", "morph_class": 0},
            compute_sigmoid(-0.4),
        ),
        (RED_AND_GREEN_WEIGHTS, {"pixels": "0..1", "output": "probabilities", "morph_class": 0}, 0.4),
    ],
)
def test_onnx_scorer_applies_input_and_output_options(score_orange_crop, weights, options, expected):
    assert score_orange_crop(weights, **options) == pytest.approx(expected, abs=1e-4)


def test_onnx_scorer_rejects_an_incompatible_graph(score_orange_crop):
    with pytest.raises(GrlError, match=r"outside \[0, 1\]"):
        score_orange_crop(RED_WEIGHTS, pixels="0..255", output="probabilities")
    with pytest.raises(GrlError, match="returns 3 values"):
        score_orange_crop(np.eye(3), pixels="0..1", output="logits")
    with pytest.raises(GrlError, match="of 64 px, not 32"):
        score_orange_crop(RED_WEIGHTS, pixels="0..1", output="logits", size=32)


def test_onnx_scorer_satisfies_contract(registries, tmp_path):
    component = registries.get(Kind.SCORER, "onnx")
    options = component.options(str(write_linear_network(tmp_path / "m.onnx", RED_WEIGHTS)), "0..1", "logits")
    check_component(component, options)
