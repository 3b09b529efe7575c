import base64
import json
import re
import stat
from xml.etree import ElementTree

import numpy as np
import pytest
from attrs import evolve

from grl_framework.evaluation.evaluate import Evaluation
from grl_framework.evaluation.results import DetectorInfo
from grl_framework.evaluation.statistics.groups import GroupErrorRate
from grl_framework.evaluation.summarise import summarise_scores
from grl_framework.reporting.report import TrainingSummary, write_evaluation
from tests.support.score_rows import THRESHOLD, build_rows

IMAGE = np.zeros((16, 16, 3), np.uint8)


def build_evaluation(attack="opencv", test_set="set", conditions=("original",), threshold=THRESHOLD):
    rows = []
    for condition in conditions:
        matched_to = attack if condition == "matched" else ""
        bona_fide_scores = [*(index / 20 for index in range(12)), None]
        rows += build_rows(bona_fide_scores, "", None, test_set, condition, matched_to)
        rows += build_rows([1 - index / 20 for index in range(12)], attack, None, test_set, condition)
    detector_info = DetectorInfo("runs/<a>", "ab" * 32, "no_kl")
    results = summarise_scores(rows, threshold, {"MIPGAN": "no such directory"}, detector_info, ["attack"])
    return Evaluation(results, rows, lambda row: IMAGE)


def render_report(directory, evaluation, title="Run", **options):
    write_evaluation(directory, evaluation, title=title, **options)
    return (directory / "report.html").read_text(encoding="utf-8")


def test_write_evaluation_writes_self_contained_report(tmp_path):
    evaluation = build_evaluation(conditions=("original", "jpeg112", "print_scan_simulated", "matched"))
    results = evolve(evaluation.results, validation={"portraits": GroupErrorRate(1, 20, 20, 20)})
    log = [*({"step": step, "total": 1 / step} for step in range(1, 400)), {"step": 9, "validation_eer": 0.2}]
    page = render_report(
        tmp_path,
        evolve(evaluation, results=results, notes=["resolution predicts the label"]),
        training=TrainingSummary({"Backbone": "convnext"}, log, [(IMAGE, IMAGE, "self-morph")]),
        include_faces=True,
    )
    for expected in (
        "Worst D-EER: 12.50%",
        "<b>runs/&lt;a&gt;</b> (SHA-256 abababababab), variant <b>no_kl</b>",
        THRESHOLD.describe(),
        "JPEG at 112 px",
        "Print and scan is simulated",
        "no such directory",
        "set, by attack",
        "portraits",
        "Photos not scored: 1<",
        "convnext",
        "resolution predicts the label",
        "self-morph",
    ):
        assert expected in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    charts = re.findall(r'svg\+xml;base64,([^"]+)" alt="([^"]+)', page)
    assert [title for _, title in charts] == ["DET curves", "Scores", "Losses", "Validation D-EER"]
    assert all(ElementTree.fromstring(base64.b64decode(svg)).tag.endswith("svg") for svg, _ in charts)
    record = json.loads((tmp_path / "metrics.json").read_text())
    assert record["detector"] == {"name": "runs/<a>", "sha256": "ab" * 32}
    assert record["validation"]["portraits"]["bpcer"] == 0.05


@pytest.mark.parametrize(
    ("is_test_synthetic", "is_training_synthetic", "include_faces", "expected_count"),
    [(False, False, False, 0), (True, False, False, 16), (False, True, False, 2), (False, False, True, 18)],
)
def test_write_evaluation_embeds_real_faces_only_on_request(
    tmp_path, is_test_synthetic, is_training_synthetic, include_faces, expected_count
):
    evaluation = evolve(build_evaluation(), synthetic_sets=frozenset(["set"] if is_test_synthetic else []))
    training = TrainingSummary(example_pairs=[(IMAGE, IMAGE, "")], is_synthetic=is_training_synthetic)
    page = render_report(tmp_path, evaluation, training=training, include_faces=include_faces)
    assert page.count("data:image/jpeg") == expected_count
    if include_faces:
        assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600


def test_write_evaluation_lists_hardest_photos_first_and_marks_errors(tmp_path):
    page = render_report(tmp_path, build_evaluation())
    expected = [f"{prefix}{index}.jpg" for prefix in ("", "opencv") for index in range(11, 3, -1)]
    assert re.findall('<figure title="([^"]+)', page) == expected
    assert (page.count("<mark>flagged"), page.count("<mark>missed")) == (1, 2)


def test_write_evaluation_escapes_user_text(tmp_path):
    name = '"><script>$\\nope{$ 写\udcff'
    training = TrainingSummary({name: name}, [{"step": 1, name: 1.0}], [(IMAGE, IMAGE, name)], True)
    evaluation = build_evaluation(name, name, ("original", name))
    page = render_report(tmp_path, evaluation, title=name, notes=[name], training=training)
    assert "<script" not in page
    assert r"&#34;&gt;&lt;script&gt;$\nope{$ 写\udcff" in page


def test_write_evaluation_omits_decisions_without_threshold(tmp_path):
    page = render_report(tmp_path, build_evaluation(threshold=None))
    assert "no threshold" in page
    assert "APCER at threshold" not in page
    assert "<mark>missed" not in page


def test_write_evaluation_states_that_no_test_set_was_evaluated(tmp_path):
    assert "No test set was evaluated" in render_report(tmp_path, build_evaluation(conditions=()))
