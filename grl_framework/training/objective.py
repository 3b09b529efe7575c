"""Eq. 7 and 10: all trainable modules, as one module whose forward pass returns the loss."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from grl_framework.plugin.interfaces import Outputs
from grl_framework.plugin.precision import get_autocast_device_type
from grl_framework.training.network import GrlNetwork


class GrlObjective(nn.Module):
    """DDP wraps this module, so the gradients of heads and discriminators are synchronised too."""

    def __init__(
        self,
        network: GrlNetwork,
        losses: Mapping[str, tuple[nn.Module, float]],
        temperature: float,
        bfloat16: bool,
    ) -> None:
        super().__init__()
        self.network = network
        self.losses = nn.ModuleList(loss for loss, _ in losses.values())
        self.weights = [weight for _, weight in losses.values()]
        self.temperature = temperature
        self.mixed_precision = bfloat16

    def forward(self, images: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the loss and the scalars to log.

        `images` is (2 × pairs, 3, size, size): the source views and then the target views. `labels` is
        (pairs,).
        """
        with torch.autocast(
            get_autocast_device_type(images.device), torch.bfloat16, enabled=self.mixed_precision
        ):
            logits, embeddings = self.network(images)
        logits = [head.float() / self.temperature for head in logits]
        source, target = (
            Outputs([head[view] for head in logits], [level[view].float() for level in embeddings])
            for view in (slice(len(labels)), slice(len(labels), None))
        )
        total = torch.stack([cross_entropy(head, labels.repeat(2)) for head in logits]).sum()  # Eq. 7
        metrics = {"cls": total}
        for consistency, weight in zip(self.losses, self.weights, strict=True):
            loss = consistency(source, target, weight)
            total = total + loss.value  # Eq. 10
            metrics |= loss.shown
        # A loss need not use every branch, but DDP waits for a gradient on each.
        zero_term = sum(0 * level.float().sum() for level in embeddings)
        return total + zero_term, {
            name: value.detach() for name, value in ({"total": total} | metrics).items()
        }
