"""Assembles a recipe's network, trainer and data, and trains."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from attrs import evolve, frozen

from grl_framework.errors import GrlError
from grl_framework.model.device import uses_bfloat16
from grl_framework.model.network import InferenceNetwork
from grl_framework.model.state_dict import load_network, load_weights
from grl_framework.model.texture import TextureExpert
from grl_framework.plugin import Context
from grl_framework.plugin.image_ops import to_pixels
from grl_framework.plugin.interfaces import Backbone, Pixels
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress
from grl_framework.recipe.schema import Recipe
from grl_framework.screening.artifact.contents import StoredNetwork
from grl_framework.training.data.loader import PairLoader
from grl_framework.training.data.pair_planner import PairPlanner
from grl_framework.training.data.preparation import TrainingData, load_style_image
from grl_framework.training.data.renderer import PairRenderer
from grl_framework.training.distributed import DistributedContext
from grl_framework.training.loop import TrainingLoop
from grl_framework.training.metrics import Validator
from grl_framework.training.style_mixup import StyleMixup
from grl_framework.training.texture import fit_texture_expert
from grl_framework.training.trainer import Trainer, build_objective

_EXAMPLE_PAIR_COUNT = 12


@frozen
class TrainingSession:
    """Frames are loaded onto `context.device` when they are first needed."""

    recipe: Recipe
    data: TrainingData
    registries: Registries
    context: Context
    distributed: DistributedContext

    @cached_property
    def loader(self) -> PairLoader:
        recipe, renderer, style_mixup = self.recipe, self.build_renderer(self.data.pairs), None
        if self.data.styles:
            rng = np.random.default_rng(recipe.seed)
            style_mixup = StyleMixup(
                recipe.style.build(self.registries, self.context),
                (load_style_image(style, recipe, rng) for style in self.data.styles),
                renderer.device,
                uses_bfloat16(recipe.runtime.precision, renderer.device),
            )
        batch_size = recipe.training.batch_size
        return PairLoader(renderer, style_mixup, batch_size, self.distributed.shard_items(range(batch_size)))

    def build_renderer(self, planner: PairPlanner) -> PairRenderer:
        """Return a renderer that holds the frames of `planner`."""
        return PairRenderer(
            planner,
            self.recipe.faces.frame_size,
            torch.device(self.context.device),
            self.context.personal_cache,
        )

    def build_trainer(self, start: StoredNetwork | None = None) -> Trainer:
        """Return a trainer at step 0, with the weights of `start` or else pretrained ones."""
        recipe, training = self.recipe, self.recipe.training
        if training.batch_size < self.distributed.world_size:
            raise GrlError(
                f"training.batch_size ({training.batch_size}) is less than the "
                f"{self.distributed.world_size} processes"
            )
        torch.manual_seed(recipe.seed)
        backbone: Backbone = recipe.backbone.build(
            self.registries, evolve(self.context, pretrained=not start)
        )
        if start:
            try:
                load_weights(backbone, start)
            except RuntimeError as error:
                raise GrlError(f"training.start_from has another backbone: {start.backbone}") from error
        objective = build_objective(recipe, backbone, self.registries, self.context)
        total_steps = math.ceil(training.epochs * len(self.data.pairs.items) / training.batch_size)
        return Trainer(
            recipe, objective, min(total_steps, training.max_steps or total_steps), self.distributed
        )

    def train_network(
        self, start: StoredNetwork | None, run_directory: Path, progress: Progress
    ) -> InferenceNetwork:
        """Train, or finish training, in `run_directory`. Only the main process gets the texture expert."""
        expert = self._build_texture_expert(start)  # first, so that an error is raised before the training
        recipe, trainer = self.recipe, self.build_trainer(start)
        mirror_average, validator = recipe.evaluation.mirror_average, None
        if recipe.training.validations and self.data.validation.has_both_classes():
            validator = Validator(self.build_renderer(self.data.validation), self.distributed)
        TrainingLoop(
            recipe=recipe,
            trainer=trainer,
            loader=self.loader,
            validate=(
                (lambda: validator.compute_error_rates(trainer.get_deployed_backbone(), mirror_average))
                if validator
                else None
            ),
            run_directory=run_directory,
            distributed=self.distributed,
            progress=progress,
            emit_event=self.registries.emit_event,
        ).run_steps()
        backbone = trainer.get_deployed_backbone()
        if expert and recipe.texture.views:
            fit_texture_expert(expert, recipe, self.loader.renderer, progress)
        return InferenceNetwork(backbone, mirror_average, expert)

    def _build_texture_expert(self, start: StoredNetwork | None) -> TextureExpert | None:
        settings = self.recipe.texture
        if not (settings.enabled and self.distributed.is_main_process):
            return None
        if settings.views:
            torch.manual_seed(self.recipe.seed)
            return TextureExpert(settings, self.context).to(self.context.device).eval()
        shape = (settings.size, settings.blocks, settings.weight)
        if not (
            start
            and start.texture
            and (start.texture.size, start.texture.blocks, start.texture.weight) == shape
        ):
            raise GrlError(
                "texture.views = 0 keeps the texture expert of training.start_from, which has none with this "
                f"texture.size, texture.blocks and texture.weight {shape}"
            )
        return load_network(start, self.registries, self.context.device).texture_expert

    def render_example_pairs(self) -> list[tuple[Pixels, Pixels, str]]:
        """Return the first source views, target views and captions, as the network received them."""
        plan = self.data.pairs.plan_pairs(range(_EXAMPLE_PAIR_COUNT))
        [batch] = self.loader.render_batches(plan, _EXAMPLE_PAIR_COUNT)
        return list(zip(to_pixels(batch.sources), to_pixels(batch.targets), plan.captions, strict=True))
