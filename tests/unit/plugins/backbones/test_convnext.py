import pytest
import timm
import torch

from grl_framework.plugin import Context
from tests.support.minimal_recipe import load_minimal_recipe


def build_backbone(registries, *overrides):
    return load_minimal_recipe(*overrides).backbone.build(registries, Context())


def test_convnext_backbone_freezes_stages_and_depthwise_kernels(registries):
    backbone = build_backbone(registries, "backbone.frozen_stages=1", "backbone.train_depthwise=false")
    for name, parameter in backbone.model.named_parameters():
        is_frozen = name.startswith(("stem.", "stages.0.")) or "conv_dw" in name
        assert parameter.requires_grad != is_frozen, name


@pytest.mark.parametrize("frozen_stages", [0, 2])
@pytest.mark.parametrize("model", ["test_convnext", "convnextv2_atto"])
def test_convnext_backbone_matches_timm_in_training_mode(registries, model, frozen_stages):
    backbone = build_backbone(
        registries, f"backbone.model={model}", f"backbone.frozen_stages={frozen_stages}"
    )
    reference, images = timm.create_model(model, num_classes=2), torch.rand(5, 3, 64, 64)
    for parameter in backbone.parameters():
        parameter.data.normal_(std=0.1)
    reference.load_state_dict(backbone.model.state_dict())
    expected = reference((images - backbone.mean) / backbone.deviation)
    torch.testing.assert_close(backbone.train()(images)[1], expected, atol=1e-4, rtol=1e-4)
