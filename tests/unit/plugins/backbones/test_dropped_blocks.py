import torch

from grl_framework.plugin import Context
from grl_plugins.backbones import ConvNextOptions
from grl_plugins.backbones.timm_backbones import ConvNextBackbone


def test_dropped_blocks_removes_only_the_end_of_the_last_stage():
    full, truncated = (
        ConvNextBackbone(
            ConvNextOptions(model="convnext_atto", pretrained=False, dropped_blocks=count), Context()
        )
        for count in (0, 1)
    )
    result = truncated.load_state_dict(full.state_dict(), strict=False)
    assert not result.missing_keys
    assert {key[: len("model.stages.3.blocks.1")] for key in result.unexpected_keys} == {
        "model.stages.3.blocks.1"
    }
    full.model.stages[3].blocks[1].gamma.data.zero_()  # the block becomes the identity
    images = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(truncated(images), full(images))
