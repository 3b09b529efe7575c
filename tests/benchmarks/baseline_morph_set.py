"""The morph set baseline: default MTCNN, dlib and OpenCV's triangle loop. Arguments: SOURCE OUT COUNT.

Each photo is analysed once, and only a square around the head is morphed, as in `grl data morph`.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import dlib
import numpy as np
import torch
from PIL import Image

from grl_framework.faces.landmarks import SHAPE_PREDICTOR_WEIGHTS
from grl_framework.plugin import Context
from grl_framework.plugin.mesh import border_points
from grl_framework.plugin.weights import fetch_weights
from tests.benchmarks.stock_mtcnn import build_stock_mtcnn
from tests.support.reference_morph import compute_reference_clone, compute_reference_morph


@cache
def load_models():
    recogniser = Path(os.environ["GRL_WEIGHTS"], "dlib_face_recognition_resnet_model_v1.dat")
    landmarks = dlib.shape_predictor(str(fetch_weights(SHAPE_PREDICTOR_WEIGHTS, Context())))
    return build_stock_mtcnn(), landmarks, dlib.face_recognition_model_v1(str(recogniser))


def extract_face(path, output_directory):
    detector, shape_predictor, recogniser = load_models()
    image = Image.open(path).convert("RGB")
    boxes, _ = detector.detect(image)
    if boxes is None:
        return None
    pixels = np.array(image)
    shape = shape_predictor(pixels, dlib.rectangle(*map(int, boxes[0])))
    image.save(output_directory / "bona_fide" / path.name, quality=95)
    points = np.float32([(point.x, point.y) for point in shape.parts()])
    return path, points, np.array(recogniser.compute_face_descriptor(pixels, shape))


def write_morph(first, second, output_path):
    (photo, points), (other, other_points) = (
        (np.array(Image.open(path).convert("RGB")), landmarks) for path, landmarks, _ in (first, second)
    )
    size = int(min(1.75 * np.ptp(points, axis=0).max(), *photo.shape[:2]))
    corner = np.clip(points.mean(axis=0) - size / 2, 0, np.subtract(photo.shape[1::-1], size)).astype(int)
    head = photo[corner[1] : corner[1] + size, corner[0] : corner[0] + size]
    points = np.clip(points - corner, 2, size - 3)
    matrix, _ = cv2.estimateAffinePartial2D(other_points, points, method=cv2.LMEDS)
    other = cv2.warpAffine(other, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    other_points = np.clip(other_points @ matrix[:, :2].T + matrix[:, 2], 2, size - 3)
    shapes = [np.vstack([landmarks, border_points(size)]) for landmarks in (points, other_points)]
    blend, parent = compute_reference_morph(head, other, *shapes, 0.5)
    head[:] = compute_reference_clone(blend, parent, (points + other_points) / 2)
    Image.fromarray(photo).save(output_path, quality=95)


def main(source_directory, output_directory, count):
    for name in ("bona_fide", "morph"):
        (output_directory / name).mkdir(parents=True)
    paths = sorted(source_directory.iterdir())
    torch.set_num_threads(1)  # dlib is single-threaded, so one process per core is faster
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faces = [face for face in pool.map(extract_face, paths, [output_directory] * len(paths)) if face]
        embeddings = torch.tensor(np.stack([face[2] for face in faces]))
        distances = torch.cdist(embeddings, embeddings).numpy()
        nearest = np.where(distances < 0.57, np.inf, distances).argsort(axis=1)
        ranks_and_indices = [divmod(index, len(faces)) for index in range(count)]
        first_parents = [faces[first] for _, first in ranks_and_indices]
        second_parents = [faces[nearest[first, rank]] for rank, first in ranks_and_indices]
        output_paths = [output_directory / "morph" / f"{index}.jpg" for index in range(count)]
        list(pool.map(write_morph, first_parents, second_parents, output_paths))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
