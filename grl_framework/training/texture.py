"""Fits the texture expert's classifier on views of the training photos and their morphs."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from grl_framework.errors import GrlError
from grl_framework.model.device import uses_bfloat16
from grl_framework.model.texture import TextureExpert
from grl_framework.progress import Progress
from grl_framework.recipe.schema import Recipe
from grl_framework.training.data.renderer import PairRenderer
from grl_framework.training.platt_scaling import fit_platt_scaler

_PATCHES_PER_VIEW = 48
_EPOCHS = 6
_MIN_BATCH_SIZE, _MAX_STEPS_PER_EPOCH = 32, 250
_LEARNING_RATE = 3e-3


def fit_texture_expert(
    expert: TextureExpert, recipe: Recipe, renderer: PairRenderer, progress: Progress
) -> None:
    """Train `expert.classifier` on `texture.views` source views, and scale its output to log-odds."""
    generator = torch.Generator().manual_seed(recipe.seed)
    features, is_morph = _extract_patch_features(expert, recipe, renderer, generator, progress)
    if is_morph.all() or not is_morph.any():
        raise GrlError(f"texture.views ({recipe.texture.views}) is too few to include both classes")
    _fit_classifier(expert.classifier, features, is_morph, generator)
    with torch.no_grad():
        means = torch.cat(
            [expert.classifier(batch.float()).mean(dim=(1, 2)) for batch in features.split(256)]
        )
    # One patch is weak evidence, so the mean of the patches' logits understates their joint evidence.
    scale = fit_platt_scaler(means[~is_morph].cpu().numpy(), means[is_morph].cpu().numpy())
    expert.rescale_logits(scale.slope, scale.shift)


@torch.no_grad()
def _extract_patch_features(
    expert: TextureExpert,
    recipe: Recipe,
    renderer: PairRenderer,
    generator: torch.Generator,
    progress: Progress,
) -> tuple[Tensor, Tensor]:
    """Return bfloat16 (views, patches, width) for a random subset of the patches, and boolean labels."""
    device, view_count = renderer.device, recipe.texture.views
    planner = renderer.planner.reweight_sources(recipe.texture.generated)
    features, labels = [], []
    with progress.track_task("Extracting texture features", view_count) as update_progress:
        for views, plan in renderer.iterate_source_views(range(view_count), planner):
            with torch.autocast(device.type, torch.bfloat16, uses_bfloat16(recipe.runtime.precision, device)):
                patches = expert.extract_features(views)
            selected = torch.randperm(patches.shape[1], generator=generator)[:_PATCHES_PER_VIEW]
            features.append(patches[:, selected].bfloat16())
            labels.append(plan.labels)
            update_progress(len(views))
    return torch.cat(features), torch.from_numpy(np.concatenate(labels)).bool().to(device)


def _fit_classifier(
    classifier: nn.Module, features: Tensor, is_morph: Tensor, generator: torch.Generator
) -> None:
    """Every patch must predict the view's label, so that the classifier cannot rely on the easiest region."""
    order = torch.cat([torch.randperm(len(features), generator=generator) for _ in range(_EPOCHS)])
    batches = order.to(features.device).split(max(_MIN_BATCH_SIZE, len(features) // _MAX_STEPS_PER_EPOCH))
    optimizer = torch.optim.AdamW(classifier.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for indices in batches:
        logits = classifier(features[indices].float())[..., 0]
        loss = binary_cross_entropy_with_logits(logits, is_morph[indices, None].float().expand_as(logits))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
