"""One optimisation step, and the state that it changes. A step never synchronises with the host."""

import inspect
from contextlib import nullcontext
from typing import Any, cast

import numpy as np
import torch
from attrs import evolve
from timm.utils.model_ema import ModelEmaV3
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from grl_framework.model.device import uses_bfloat16
from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import Backbone
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.schema import Recipe
from grl_framework.training.compilation import compile_network, should_compile
from grl_framework.training.data.loader import Batch
from grl_framework.training.distributed import DistributedContext
from grl_framework.training.network import GrlNetwork
from grl_framework.training.objective import GrlObjective
from grl_framework.training.optimizer import build_optimizer, compute_learning_rate


def build_objective(
    recipe: Recipe, backbone: Backbone, registries: Registries, context: Context
) -> GrlObjective:
    """Return `backbone` with the recipe's heads and losses, on the context's device."""
    settings = recipe.objective
    network = GrlNetwork(backbone, settings.embedding_width, settings.auxiliary_heads, bool(recipe.losses))
    context = evolve(context, levels=len(backbone.channels), embedding_width=settings.embedding_width)
    losses = {name: (loss.build(registries, context), loss.weight) for name, loss in recipe.losses.items()}
    device = torch.device(context.device)
    objective = GrlObjective(
        network, losses, settings.temperature, uses_bfloat16(recipe.runtime.precision, device)
    )
    return objective.to(device).to(memory_format=torch.channels_last)


class _RampedEma(ModelEmaV3):
    def get_decay(self, step: int | None = None) -> float:
        # The ramp keeps the initial weights out of a short run's average.
        return self.decay if step is None else min(self.decay, step / (step + 9))


class Trainer:
    """Holds the optimiser, the exponential moving average (EMA) and the DDP wrapper of `objective`."""

    def __init__(
        self, recipe: Recipe, objective: GrlObjective, total_steps: int, distributed: DistributedContext
    ) -> None:
        self.step = 0
        self.total_steps = total_steps
        self.objective = objective.train()
        self.device = next(objective.parameters()).device
        self._recipe = recipe
        self._distributed = distributed
        self._optimizer = build_optimizer(objective, recipe.training)
        self._trained_parameters = [
            parameter for parameter in objective.parameters() if parameter.requires_grad
        ]
        self._backbone = cast(nn.Module, objective.network.backbone)
        decay = recipe.training.average_decay
        self._ema = _RampedEma(self._backbone, decay, exclude_buffers=True) if decay else None
        if recipe.runtime.grad_checkpointing:
            objective.network.backbone.set_grad_checkpointing()
        self.is_compiled = should_compile(recipe.runtime.compile, self.device)
        if self.is_compiled:
            compile_network(objective.network, fall_back=recipe.runtime.compile == "auto")
        distributed.barrier()  # DDP's timeout is too short for a process that is downloading the backbone
        self._ddp = _wrap_in_ddp(objective) if distributed.world_size > 1 else None

    def get_deployed_backbone(self) -> Backbone:
        """Return the EMA, or else the trained backbone, in evaluation mode. All processes must call it."""
        backbone = self._get_deployed_module()
        # Each process has its own BatchNorm statistics. All must score with those that are saved.
        self._distributed.broadcast_tensors(list(backbone.buffers()))
        return cast(Backbone, backbone.eval())

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        """Take one step. Return scalars on the device, whose sums over the processes are its metrics."""
        training = self._recipe.training
        # Drop-path then needs no saved generator state.
        entropy = np.random.SeedSequence([self._recipe.seed, self.step, self._distributed.rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        if not self._backbone.training:
            self._backbone.train()
        metrics = self._accumulate_gradients(batch)
        if training.clip_gradient:
            norm = nn.utils.clip_grad_norm_(self._trained_parameters, training.clip_gradient)
        else:
            norm = nn.utils.get_total_norm(
                [parameter.grad for parameter in self._trained_parameters if parameter.grad is not None]
            )
        for group in self._optimizer.param_groups:
            group["lr"] = compute_learning_rate(training, self.step, self.total_steps)
        self._optimizer.step()
        self.step += 1
        if self._ema:
            self._ema.update(self._backbone, self.step)
        return metrics | {"gradient_norm": norm / self._distributed.world_size}

    def _accumulate_gradients(self, batch: Batch) -> dict[str, Tensor]:
        size = self._recipe.runtime.micro_batch_size or len(batch.labels)
        micro_batches = [
            Batch(*parts) for parts in zip(*(tensor.split(size) for tensor in batch), strict=True)
        ]
        totals: dict[str, Tensor] = {}
        for micro_batch in micro_batches:
            fraction = len(micro_batch.labels) / self._recipe.training.batch_size
            with self._ddp.no_sync() if self._ddp and micro_batch is not micro_batches[-1] else nullcontext():
                images = torch.cat([micro_batch.sources, micro_batch.targets])
                loss, metrics = (self._ddp or self.objective)(images, micro_batch.labels)
                if micro_batch is micro_batches[0]:
                    # Freed before the forward pass, the gradients would let malloc return the whole heap to
                    # the system, and a CPU step would page-fault on all of its activations.
                    self._optimizer.zero_grad()
                (loss * (fraction * self._distributed.world_size)).backward()  # DDP divides by the world size
            totals = {name: totals.get(name, 0) + value * fraction for name, value in metrics.items()}
        return totals

    def _get_deployed_module(self) -> nn.Module:
        return self._ema.module if self._ema else self._backbone

    def state_dict(self) -> dict[str, Any]:
        """Return the checkpoint's state. Its key "averaged" holds the deployed backbone."""
        return {
            "step": self.step,
            "objective": self.objective.state_dict(),
            "averaged": self._get_deployed_module().state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.objective.load_state_dict(state["objective"])
        if self._ema:
            self._ema.module.load_state_dict(state["averaged"])
        self._optimizer.load_state_dict(state["optimizer"])


def _wrap_in_ddp(objective: nn.Module) -> DistributedDataParallel:
    """Disable the broadcast of buffers in every step: BatchNorm does not read them in training mode."""
    # torch 2.11 has only the older name.
    has_new_name = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    options: dict[str, Any] = {"forward_sync_buffers" if has_new_name else "broadcast_buffers": False}
    return DistributedDataParallel(objective, gradient_as_bucket_view=True, **options)
