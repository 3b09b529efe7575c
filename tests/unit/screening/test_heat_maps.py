import numpy as np

from grl_framework.screening.heat_maps import get_legend_colours, overlay_evidence

CROP = np.full((64, 64, 3), 128, np.uint8)
EVIDENCE = np.pad(np.ones((2, 2), np.float32), (0, 6), constant_values=-1)


def compute_max_redness(image):
    return (image[..., 0].astype(int) - image[..., 1:].max(axis=2)).max()


def test_overlay_evidence_colours_only_positive_evidence():
    heat_map = overlay_evidence(CROP, EVIDENCE, 0.99)
    assert heat_map.shape == (384, 384, 3)
    assert compute_max_redness(heat_map[:96, :96]) > 50
    assert (heat_map[192:] == 128).all()


def test_overlay_evidence_has_no_red_for_a_low_score():
    assert compute_max_redness(overlay_evidence(CROP, EVIDENCE, 0.056)) <= 0


def test_get_legend_colours_ends_in_red():
    colours = get_legend_colours(5)
    red, green, blue = bytes.fromhex(colours[-1].removeprefix("#"))
    assert len(set(colours)) == 5
    assert red > 5 * max(green, blue)
