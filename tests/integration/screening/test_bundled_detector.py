"""The bundled detector, on real photos."""

import pytest

from grl_framework import load_recipe
from grl_framework.screening.artifact.storage import find_detector


def test_bundled_detector_is_small_and_has_a_complete_card(bundled_detector):
    card = bundled_detector.provenance.card
    assert find_detector("grl_open").stat().st_size <= 35e6
    assert bundled_detector.threshold.bpcer == 0.05
    assert bundled_detector.pair_stage.threshold
    assert card.error_rates
    assert set(load_recipe("grl_open").limits) <= set(card.limitations)
    assert bundled_detector.pipeline.faces == load_recipe("grl_open").faces


@pytest.mark.parametrize(
    ("bona_fide", "morphs"),
    [
        ("Congress-Morphs/bonafide/2015", "Congress-Morphs/morph_spliced/2015"),
        ("FRLL-Morphs/facelab_london/raw/neutral", "FRLL-Morphs/facelab_london/morph_webmorph"),
    ],
)
def test_bundled_threshold_holds_on_each_source(bundled_detector, shared_directory, bona_fide, morphs):
    def count_flagged(directory):
        photos = sorted((shared_directory / "faces" / directory).glob("*.jpg"))[:25]
        return sum(result.decision == "morph" for result in bundled_detector.score_many(photos))

    assert count_flagged(bona_fide) <= 3
    assert count_flagged(morphs) >= 22
