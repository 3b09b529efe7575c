"""Restores a torch network from the ONNX graph of an exported detector, for `training.start_from`."""

import torch

from grl_framework.errors import GrlError
from grl_framework.model.graph_weights import read_graph_weights
from grl_framework.model.network import InferenceNetwork


@torch.no_grad()
def load_graph_weights(network: InferenceNetwork, graph: bytes, input_size: int) -> None:
    """Load the weights of a float32 or int8 `graph` into `network`, which is on the CPU.

    Tensors that do not affect the logits are absent from a graph and keep their values. Raises `GrlError`
    if `network` has another architecture, or if the graph lacks a tensor that it uses.
    """
    weights, state = read_graph_weights(graph), network.state_dict()
    if not weights:
        raise GrlError(
            "its graph has no index of its weights, because grl 0.2.0 or earlier exported it; "
            "use the directory of the run that trained it"
        )
    for name, weight in weights.items():
        if name not in state or state[name].numel() != weight.size:
            raise GrlError(f"it has another architecture: the recipe's network has no matching tensor {name}")
    # NaN marks the tensors that are not loaded, and reaches the logits only if one of them is used.
    absent = {
        name: tensor.clone()
        for name, tensor in state.items()
        if name not in weights and tensor.is_floating_point()
    }
    for name in absent:
        state[name].fill_(torch.nan)
    for name, weight in weights.items():
        state[name].copy_(torch.tensor(weight).reshape(state[name].shape))
    absent = {name: tensor for name, tensor in absent.items() if state[name].isnan().any()}  # not tied ones
    if absent and network.eval()(torch.zeros(1, 3, input_size, input_size)).isnan().any():
        raise GrlError(
            f"its graph lacks {len(absent)} tensors of the recipe's network, such as {min(absent)}: it has "
            "another architecture, or grl 0.2.0 or earlier exported it"
        )
    for name, tensor in absent.items():
        state[name].copy_(tensor)
