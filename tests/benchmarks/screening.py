"""Times face alignment and scoring."""

import itertools
import sys

from PIL import Image

from grl_framework import load_recipe
from grl_framework.concurrency import get_cpu_count, map_in_threads
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.plugin import Context
from grl_framework.plugin.discovery import discover
from tests.benchmarks.timing import (
    build_silent_command,
    list_london_photos,
    measure_median_seconds,
    print_speedup,
    use_single_thread,
)
from tests.support.minimal_recipe import GRL_COMMAND

MIN_PORTRAIT_FACE_SIZE = 200  # px: the smallest face that the aligner's first pass detects


def benchmark_alignment(_work_directory):
    """Both implementations use one thread per core, and one photo per thread."""
    from tests.benchmarks.stock_mtcnn import build_stock_mtcnn

    photos, faces = list_london_photos()[::6], load_recipe("grl_open").faces
    pipeline = FacePipeline(faces, discover(), Context())

    def build_baseline_job(**options):
        mtcnn = build_stock_mtcnn(image_size=faces.size, **options)
        return lambda: list(map_in_threads(lambda path: mtcnn(Image.open(path)), photos))

    jobs = (
        build_baseline_job(),
        build_baseline_job(min_face_size=MIN_PORTRAIT_FACE_SIZE),
        lambda: list(map_in_threads(pipeline.extract_crop, photos)),
    )
    with use_single_thread():
        default, tuned, grl = (seconds / len(photos) for seconds in measure_median_seconds(*jobs, rounds=3))
    print_speedup(f"Decode and align, 1350 px, {get_cpu_count()} threads", default, grl, 8)
    print_speedup(f"The same, against min_face_size={MIN_PORTRAIT_FACE_SIZE}", tuned, grl, 1)


def benchmark_scoring(work_directory, counts=((1, 5), (500, 10))):
    import timm
    from safetensors.torch import save_file

    model, size, weights = (
        "grl_open",
        load_recipe("grl_open").faces.size,
        work_directory / "baseline.safetensors",
    )
    save_file(timm.create_model("convnext_tiny", num_classes=2).state_dict(), weights)
    for count, target in counts:
        photo_directory = work_directory / str(count)
        photo_directory.mkdir()
        for index, photo in zip(range(count), itertools.cycle(list_london_photos())):
            (photo_directory / f"{index}.jpg").symlink_to(photo)
        baseline = build_silent_command(
            sys.executable, "-m", "tests.benchmarks.baseline_score", weights, size, photo_directory
        )
        grl = build_silent_command(*GRL_COMMAND, "score", model, photo_directory)
        times = measure_median_seconds(baseline, grl, rounds=1 if count > 1 else 3, warm_up=count == 1)
        print_speedup(f"grl score, {count} photo{'s' * (count > 1)}, whole process", *times, target)
