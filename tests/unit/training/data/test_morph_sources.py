import numpy as np
import pytest

from grl_framework.plugin.image_ops import to_pixels
from grl_framework.plugin.mesh import border_points, displace, mesh_displacements
from grl_framework.training.data import frame_store
from grl_framework.training.data.morph_sources import StoredMorphSource, sample_source
from tests.support.images import compute_sharpness, generate_textured_image
from tests.support.training_probes import build_minimal_session

NO_AUGMENTATION = tuple(
    f"augment.{key}=0" for key in ("geometry", "mirror", "colour", "blur", "noise", "jpeg")
)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos"])
def test_online_morph_source_resamples_bona_fide_photos_like_morphs(registries, monkeypatch, interpolation):
    """Otherwise the blur of the morpher's warp would indicate the label.

    All frames are one texture, and a morph is its warped first parent, without blending.
    """
    overrides = (f"morphs.opencv.interpolation={interpolation}", "morphs.facemorpher.enabled=false")
    session = build_minimal_session(registries, *overrides, *NO_AUGMENTATION, "faces.size=144")
    frame = generate_textured_image(session.recipe.faces.frame_size)
    monkeypatch.setattr(frame_store, "_read_frame", lambda face: frame)
    monkeypatch.setattr("grl_plugins.morphers.landmark.batched.blend_parents", lambda first, *_: first)
    [source] = session.data.pairs.morph_sources

    def warp_first_parent(first, second, alpha, rng):
        """For lanczos, which runs on the host."""
        shapes = [np.vstack([face.landmarks, border_points(len(frame))]) for face in (first, second)]
        [field] = mesh_displacements((1 - alpha) * shapes[0] + alpha * shapes[1], shapes[:1], len(frame))
        return displace(frame, field, interpolation)

    monkeypatch.setattr(source.morpher, "morph", warp_first_parent)
    [(views, plan)] = session.loader.renderer.iterate_source_views(range(16))
    sharpness = np.array([compute_sharpness(view) for view in to_pixels(views)])
    bona_fide, morph = (sharpness[plan.labels == label].mean() for label in (0, 1))
    original = compute_sharpness(frame)
    assert bona_fide == pytest.approx(morph, rel=0.06)
    assert interpolation != "bilinear" or morph < 0.85 * original


def test_sample_source_follows_the_weights():
    sources = [StoredMorphSource(str(weight), weight, None, "bilinear", True) for weight in (1, 3)]
    rng = np.random.default_rng(0)
    weights = [sample_source(sources, rng).weight for _ in range(2000)]
    assert weights.count(3) / len(weights) == pytest.approx(0.75, abs=0.03)
