import pytest
from PIL import Image

from grl_framework.evaluation.protocol.conditions import build_matching_transform
from grl_framework.faces.cache import CachedFace, FaceCache
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, Label, Sample, filters
from tests.support.images import compute_mean_difference
from tests.support.minimal_recipe import load_minimal_recipe


def test_matching_transform_applies_the_eye_distance_and_jpeg_tables_of_the_morph(
    synthetic_samples, registries, tmp_path
):
    sample, morph_path = synthetic_samples[0], tmp_path / "morph.jpg"
    Image.open(synthetic_samples[-1].path).save(morph_path, quality=20)
    cache = FaceCache(load_minimal_recipe().faces, registries, Context())
    morph = CachedFace(Sample(morph_path, Label.MORPH), tmp_path, eye_distance=36)
    transform = build_matching_transform(cache.prepare_face(sample), morph)
    assert cache.prepare_face(sample, image_transform=transform).eye_distance == pytest.approx(36, abs=0.5)
    # Recompression with the same tables is nearly lossless.
    image = transform.apply(decode_photo(sample.path))
    same_error, other_error = (
        compute_mean_difference(filters.apply_jpeg(image, quality), image) for quality in (20, 26)
    )
    assert same_error < other_error / 3
