"""Exports a torch network to an ONNX graph, and verifies that their logits agree."""

import copy
import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from grl_framework.errors import GrlError
from grl_framework.model.network import InferenceNetwork
from grl_framework.plugin.runtime import OnnxNetwork
from grl_framework.screening.artifact.onnx_model import (
    EVIDENCE_OUTPUT,
    FACES_INPUT,
    LOGITS_OUTPUT,
    keep_logits_output,
)

LOGIT_TOLERANCE = 1e-4  # absolute up to a logit of 1, and relative above


def export_graph(network: InferenceNetwork, size: int) -> bytes:
    """Return the serialised graph of `network`. Raises `GrlError` if the export fails or is inaccurate.

    Its input `faces` is aligned RGB in [0, 1], (batch, 3, size, size). Its output `logits` is (batch, 2):
    bona fide, morph.
    """
    faces = torch.rand(3, 3, size, size, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    wrapper = _ExportWrapper(copy.deepcopy(network).cpu(), faces[:1]).eval()
    with torch.no_grad():
        expected = wrapper(faces)[0].numpy()
    try:
        # An example batch of 1 would fix the batch size.
        graph = keep_logits_output(_convert_to_onnx(wrapper, faces[:2]))
        difference = np.abs(OnnxNetwork(graph)(faces.numpy())[0] - expected).max()
    except Exception as error:  # the exporter raises many unrelated types
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise GrlError(f"the backbone cannot be exported to ONNX: {reason}") from error
    if not difference <= LOGIT_TOLERANCE * max(1, np.abs(expected).max()):
        raise GrlError(f"the backbone cannot be exported to ONNX: its logits differ by {difference:.2g}")
    return graph


class _ExportWrapper(nn.Module):
    """Adds a class activation map (Zhou et al. 2016), with the classifier's gradient for channel weights."""

    def __init__(self, network: InferenceNetwork, example: Tensor) -> None:
        super().__init__()
        # These attribute names give the initializers their names in a detector's file.
        self.backbone, self.texture_expert = network.backbone, network.texture_expert
        self._compute_outputs = network.compute_outputs
        with torch.enable_grad():
            stages, logits = self.backbone(example.clone().requires_grad_())
            [gradient] = torch.autograd.grad(logits[0, 1] - logits[0, 0], stages[-1], materialize_grads=True)
        self.channel_weights = nn.Parameter(gradient.mean(dim=(2, 3), keepdim=True))

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        logits, last_stage, patch_logits, expert_weight = self._compute_outputs(faces)
        evidence = (last_stage * self.channel_weights).sum(dim=1)
        if patch_logits is None or expert_weight is None:
            return logits, evidence
        # The maps are weighted as the odds are. The backbone's logit is its map's sum, the expert's its mean.
        evidence = evidence[:, None] * evidence.shape[1] * evidence.shape[2]
        upsampled = functional.interpolate(evidence, patch_logits.shape[1:], mode="bilinear")[:, 0]
        return logits, upsampled + expert_weight[:, None, None] * (patch_logits - upsampled)


def _convert_to_onnx(network: nn.Module, example: Tensor) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network,
            (example,),
            input_names=[FACES_INPUT],
            output_names=[LOGITS_OUTPUT, EVIDENCE_OUTPUT],
            dynamic_shapes=({0: "batch"},),
            opset_version=20,
            optimize=False,  # initializers keep their names and shapes, so a detector file stores them once
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain local paths
    return bytes(program.model_proto.SerializeToString())
