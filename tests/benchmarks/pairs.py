"""Times the scoring of pairs."""

import itertools
import os
import time

from PIL import Image

from grl_framework import Detector, GrlError
from tests.benchmarks.timing import (
    BenchmarkSkippedError,
    list_london_photos,
    print_speedup,
    use_single_thread,
)
from tests.support.dlib_reference import DlibReference

PAIR_COUNT = 6


def benchmark_pairs(_work_directory):
    """CPU time, against default MTCNN twice, dlib twice and the same backbone in torch."""
    import numpy as np
    import timm
    import torch

    from tests.benchmarks.stock_mtcnn import build_stock_mtcnn

    try:
        detector = Detector.load(os.environ.get("GRL_MODEL", "grl_open"), "cpu")
        detector.get_pair_scorer()
    except GrlError as error:
        raise BenchmarkSkippedError(f"{error}; set GRL_MODEL") from error
    photos, size = list_london_photos(), detector.pipeline.faces.size
    pairs = list(itertools.islice(zip(photos, photos[len(photos) // 2 :], strict=False), PAIR_COUNT))
    mtcnn, dlib = build_stock_mtcnn(image_size=size), DlibReference()
    network = timm.create_model(detector.network.backbone["model"], num_classes=2).eval()

    def score_with_baseline(pair):
        embeddings, faces = [], []
        for path in pair:
            image = Image.open(path).convert("RGB")
            boxes, _, points = mtcnn.detect(image, landmarks=True)
            faces.append(mtcnn.extract(image, boxes[:1], None))
            embeddings.append(dlib.embed(np.asarray(image), points[0].astype(float)))
        with torch.inference_mode():
            return network(faces[0][None]).softmax(1)[0, 1] + np.linalg.norm(np.subtract(*embeddings))

    def measure_seconds_per_pair(score_pair):
        score_pair(pairs[0])
        start = time.process_time()
        for pair in pairs:
            score_pair(pair)
        return (time.process_time() - start) / len(pairs)

    with use_single_thread():
        print_speedup(
            "A pair of 1350 px photos",
            measure_seconds_per_pair(score_with_baseline),
            measure_seconds_per_pair(lambda pair: detector.score_pair(*pair)),
            4,
        )
