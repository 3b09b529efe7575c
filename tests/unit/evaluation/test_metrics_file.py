import pytest

from grl_framework.errors import GrlError
from grl_framework.evaluation.scores.sources import read_detector_scores, read_score_source
from tests.support.score_rows import SCORES_A, write_score_file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 2}', "format_version is 2.*upgrade grl"),
        ('{"threshold": {"value": 0.5}}', "no format_version"),
        ("[]", "no format_version"),
        ("{", "not valid JSON"),
        ('{"format_version": 1, "threshold": {"level": 1}}', "invalid `detector` or `threshold`"),
    ],
)
def test_read_score_source_rejects_unsupported_metrics_file(tmp_path, text, message):
    write_score_file(tmp_path / "scores.csv", SCORES_A)
    (tmp_path / "metrics.json").write_text(text)
    with pytest.raises(GrlError, match=message):
        read_score_source(tmp_path)


def test_read_detector_scores_orders_variants_by_versioned_comparison_file(tmp_path):
    for variant in ("a", "b"):
        write_score_file(tmp_path / variant / "seed-0/scores.csv", SCORES_A)
    (tmp_path / "comparison.json").write_text('{"format_version": 1, "detectors": {"b": [], "a": []}}')
    assert list(read_detector_scores([tmp_path])) == ["b", "a"]
    (tmp_path / "comparison.json").write_text('{"format_version": 2}')
    with pytest.raises(GrlError, match="format_version is 2"):
        read_detector_scores([tmp_path])
