import attrs
import numpy as np
import pytest
from PIL import Image

from grl_framework.faces.cache import FaceCache
from grl_framework.plugin import Context, GrlError, Kind
from grl_framework.training.data.photo_morphs import PhotoMorpher
from tests.support.images import compute_mean_difference
from tests.support.minimal_recipe import load_minimal_recipe
from tests.support.training_probes import build_minimal_session


@pytest.fixture
def morph_samples(registries):
    """Return a function that returns the frames of a whole-photo morph and of its first parent."""
    cache = FaceCache(load_minimal_recipe().faces, registries, Context())
    component = registries.get(Kind.MORPHER, "opencv")
    morpher = PhotoMorpher(component.build(component.options(), Context()), cache.pipeline)

    def morph(first, second, alpha):
        first, second = (cache.prepare_face(sample, landmarks=True) for sample in (first, second))
        return morpher.morph_photos(first, second, alpha, np.random.default_rng(0)), first.load_face().image

    return morph


def test_photo_morpher_aligns_the_morph_like_its_first_parent(morph_samples, synthetic_samples):
    parents = synthetic_samples[0], synthetic_samples[4]
    assert compute_mean_difference(*morph_samples(*parents, 0)) < 1
    morph, parent = morph_samples(*parents, 0.5)
    assert compute_mean_difference(morph[60:110, 55:105], parent[60:110, 55:105]) > 2
    assert compute_mean_difference(morph[:6, :6], parent[:6, :6]) < 1


def test_photo_morpher_saves_with_the_jpeg_tables_of_the_first_parent(
    morph_samples, synthetic_samples, tmp_path
):
    Image.open(synthetic_samples[0].path).save(tmp_path / "parent.jpg", quality=15)
    Image.open(tmp_path / "parent.jpg").save(tmp_path / "parent.png")  # the same pixels
    from_jpeg, from_png = (
        morph_samples(attrs.evolve(synthetic_samples[0], path=tmp_path / name), synthetic_samples[4], 0.5)[0]
        for name in ("parent.jpg", "parent.png")
    )
    assert 0.5 < compute_mean_difference(from_jpeg, from_png) < 8


def test_whole_photo_morph_is_drawn_for_its_first_parent(registries):
    overrides = ("morphs.opencv.whole_photo=true", "morphs.opencv.count=4", "training.validations=0")
    planner = build_minimal_session(registries, *overrides).data.pairs
    source = planner.morph_sources[0]
    assert not source.is_resampled
    assert [len(morph.sample.subject_ids) for morph in source.morphs.photos] == [1] * 4
    assert set(source.morphs.by_subject) <= {item.photo.sample.subject for item in planner.items}
    assert set(source.morphs.photos) <= set(planner.faces)


def test_whole_photo_is_rejected_for_self_morphs():
    with pytest.raises(GrlError, match=r"self_morphs\.opencv\.whole_photo"):
        load_minimal_recipe("self_morphs.opencv.whole_photo=true")
