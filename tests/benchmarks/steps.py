"""CPU benchmarks of morphing, style transfer, training, metrics and start-up."""

from functools import partial

import attrs
import numpy as np
import torch

from grl_framework import load_recipe
from grl_framework.faces.cache import FaceCache
from grl_framework.model.device import uses_bfloat16
from grl_framework.plugin import Context, Kind, Label, Sample
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.mesh import border_points
from grl_plugins.morphers.landmark.morphers import add_forehead_points
from tests.benchmarks.timing import (
    FACES_DIRECTORY,
    build_silent_command,
    list_london_photos,
    measure_median_seconds,
    print_speedup,
    use_single_thread,
)
from tests.support.minimal_recipe import GRL_COMMAND, build_training_session
from tests.support.reference_morph import compute_reference_clone, compute_reference_morph
from tests.support.reference_wct2 import ReferenceWct2
from tests.support.reference_weights import write_random_wct2


def build_component(kind, name, **context):
    component = discover().get(kind, name)
    return component.build(component.options(), Context(**context))


def benchmark_morphing(_temporary_directory):
    cache = FaceCache(attrs.evolve(load_recipe("grl_open").faces, crop_size=456), discover(), Context())
    faces = [
        cache.prepare_face(Sample(path, Label.BONA_FIDE), landmarks=True).load_face()
        for path in list_london_photos()[:2]
    ]
    images, border, rng = [face.image for face in faces], border_points(512), np.random.default_rng(0)
    opencv, facemorpher = (
        build_component(Kind.MORPHER, "opencv"),
        build_component(Kind.MORPHER, "facemorpher"),
    )

    def morph_reference():
        return compute_reference_morph(*images, *(np.vstack([face.landmarks, border]) for face in faces), 0.5)

    def clone_reference():
        outlines = [add_forehead_points(face.landmarks) for face in faces]
        return compute_reference_clone(
            *compute_reference_morph(
                *images, *(np.vstack([outline, border[:4]]) for outline in outlines), 0.5
            ),
            sum(outlines) / 2,
        )

    with use_single_thread():
        print_speedup(
            "Landmark morph, 512 px",
            *measure_median_seconds(morph_reference, lambda: opencv.morph(*faces, 0.5, rng), rounds=40),
            4,
        )
        times = measure_median_seconds(
            clone_reference, lambda: facemorpher.morph(*faces, 0.5, rng), rounds=40
        )
        print_speedup("Morph cloned into a parent, 512 px", *times, 3)


def benchmark_wct2(temporary_directory):
    reference = ReferenceWct2(write_random_wct2(temporary_directory))
    transfer = build_component(Kind.STYLE_TRANSFER, "wct2", weights=temporary_directory)
    images, styles = torch.rand(2, 2, 3, 256, 256)
    descriptions = transfer.describe(styles)
    times = measure_median_seconds(
        lambda: reference(images, styles), lambda: transfer.restyle(images, descriptions), rounds=2
    )
    print_speedup("WCT2, 256 px, float32", *(seconds / 2 for seconds in times), 2)


def benchmark_training(_temporary_directory):
    """The baseline and the trainer train the same layers of one backbone, at one batch size and precision."""
    list_london_photos()
    for overrides in ([], ["runtime.precision=fp32"]):
        recipe = simplify_recipe(load_recipe("grl_open", ["runtime.device=cpu", *overrides]))
        bfloat16 = uses_bfloat16(recipe.runtime.precision, torch.device("cpu"))
        _, session = build_training_session(recipe, discover(), FACES_DIRECTORY)
        trainer = session.build_trainer()
        batches = session.loader.iterate_batches(range(10**6), 0)
        batch = next(batches)
        baseline, without_data, with_data = measure_median_seconds(
            build_baseline_step(recipe, batch, bfloat16),
            partial(trainer.train_step, batch),
            lambda: trainer.train_step(next(batches)),  # noqa: B023
            rounds=10,
        )
        title = f"grl_open's step, {'bf16' if bfloat16 else 'float32'}"
        print_speedup(f"{title}, prepared batch", baseline, without_data, 1 / 1.15)
        print_speedup(f"{title}, with its data", baseline, with_data, 1 / 1.4)
        if not bfloat16:
            break


def simplify_recipe(recipe):
    """Keep one training set and the online morphers, which have the highest cost in a step."""
    online_morphers = {
        kind: {
            name: config
            for name, config in getattr(recipe, kind).items()
            if config.use in ("facemorpher", "retouched") and not config.whole_photo
        }
        for kind in ("morphs", "self_morphs")
    }
    data = attrs.evolve(recipe.data, train=dict([next(iter(recipe.data.train.items()))]), test={})
    return attrs.evolve(recipe, data=data, **online_morphers)


def build_baseline_step(recipe, batch, bfloat16):
    """Return a function that takes one step of cross-entropy and AdamW on the backbone alone."""
    backbone = recipe.backbone.build(discover(), Context()).to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(
        [parameter for parameter in backbone.parameters() if parameter.requires_grad], fused=True
    )
    images, labels = torch.cat([batch.sources, batch.targets]), batch.labels.repeat(2)

    def run_step():
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits = backbone(images)[1]
        torch.nn.functional.cross_entropy(logits.float(), labels).backward()
        optimizer.step()

    return run_step


def benchmark_metrics(temporary_directory):
    from sklearn.metrics import auc, roc_curve

    from grl_framework.evaluation.score_file_results import summarise_score_source
    from grl_framework.evaluation.scores.sources import read_score_source
    from grl_framework.metrics.detection import compute_metrics

    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=10**6)
    scores = 1 / (1 + np.exp(-rng.normal(2.0 * labels - 1)))
    path = temporary_directory / "scores.csv"
    path.write_text(
        "label,score\n"
        + "".join(f"{label},{score}\n" for label, score in zip(labels.tolist(), scores.tolist(), strict=True))
    )

    def compute_reference_metrics(labels, scores):
        bpcer, detection_rate, _ = roc_curve(labels, scores)
        points = [
            (detection_rate[bpcer <= rate].max(), bpcer[1 - detection_rate <= rate].min())
            for rate in (0.01, 0.05, 0.1)
        ]
        return np.interp(0, bpcer + detection_rate - 1, bpcer), auc(bpcer, detection_rate), points

    times = measure_median_seconds(
        lambda: compute_reference_metrics(labels, scores),
        lambda: compute_metrics(scores[labels == 0], scores[labels == 1]),
    )
    print_speedup("Metrics of a million scores", *times, 1)
    times = measure_median_seconds(
        lambda: compute_reference_metrics(*np.loadtxt(path, delimiter=",", skiprows=1).T),
        lambda: summarise_score_source(read_score_source(path, include_extras=False)),
        rounds=3,
    )
    print_speedup("The same, with reading the file", *times, 1)


def benchmark_startup(_temporary_directory):
    for arguments in (["--help"], ["list-plugins"], ["recipe", "list"]):
        [seconds] = measure_median_seconds(build_silent_command(*GRL_COMMAND, *arguments))
        status = "met" if seconds < 0.5 else "MISSED"
        print(f"grl {' '.join(arguments):40} {seconds:.2f} s (target 0.5 s, {status})")
