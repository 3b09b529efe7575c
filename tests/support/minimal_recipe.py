"""The demo recipe, reduced to about two seconds, with no download."""

import sys
from pathlib import Path

import grl_framework
from grl_framework.progress import Progress

MINIMAL_OVERRIDES = (
    "data.train.drawn.people=10",
    "data.validation=0.3",
    "data.test.unseen.people=4",
    "data.test.unseen.morphs=5",
    "faces.size=64",
    "backbone.model=test_convnext",
    "backbone.pretrained=false",
    "backbone.train_depthwise=true",
    "objective.embedding_width=8",
    "style.count=3",
    "training.epochs=1",
    "training.batch_size=6",
    "runtime.device=cpu",
    "runtime.precision=fp32",
)
GRL_COMMAND = (sys.executable, "-m", "grl_framework")


def load_minimal_recipe(*overrides):
    return grl_framework.load_recipe("demo", [*MINIMAL_OVERRIDES, *overrides])


def run_minimal_recipe(run_directory, *overrides, registries=None):
    return grl_framework.run_recipe(
        load_minimal_recipe(*overrides), ".", run_directory, registries, Progress()
    )


def build_set_options(*overrides):
    return [part for override in overrides for part in ("--set", override)]


def build_minimal_command(run_directory, *overrides):
    return [
        "recipe",
        "run",
        "demo",
        "--out",
        str(run_directory),
        *build_set_options(*MINIMAL_OVERRIDES, *overrides),
    ]


def build_training_session(recipe, registries, root=".", device="cpu"):
    """A recipe's prepared data and its training session."""
    from grl_framework.data.audit.audited_split import split_and_audit
    from grl_framework.data.index import build_dataset_index
    from grl_framework.faces.cache import FaceCache
    from grl_framework.plugin import Context
    from grl_framework.training.data.preparation import find_training_faces, prepare_training_data
    from grl_framework.training.distributed import DistributedContext
    from grl_framework.training.session import TrainingSession

    context, progress = Context(device), Progress()
    cache = FaceCache(recipe.faces, registries, context)
    dataset_index = build_dataset_index(recipe, Path(root), registries, context)
    audited = split_and_audit(
        recipe, dataset_index, cache, lambda: recipe.recogniser.build(registries, context), progress
    )
    faces = find_training_faces(
        recipe, audited, cache, lambda: recipe.recogniser.build(registries, context), progress
    )
    data = prepare_training_data(recipe, faces, cache, registries, context, progress)
    return data, TrainingSession(recipe, data, registries, context, DistributedContext())


def load_detector_weights(run_directory):
    from safetensors.torch import load_file

    tensors = load_file(run_directory / "detector.safetensors")
    return {name: tensor for name, tensor in tensors.items() if not name.startswith("grl/")}
