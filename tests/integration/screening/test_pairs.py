"""Scoring and calibrating pairs, and BOEP's entry, with the bundled detector and real photos."""

import csv
import io
from pathlib import Path

import pytest
from attrs import evolve
from PIL import Image, ImageOps

from grl_framework import GrlError
from grl_framework.screening import boep
from grl_framework.screening.calibration_check import CalibrationRefusedError
from grl_framework.screening.differential.fusion import score_to_logit
from grl_framework.screening.differential.pair_scorer import PairScorer


@pytest.fixture(scope="module")
def pairs_by_attempt(shared_directory):
    """(document, reference) paths by attempt. The key of the bona fide pairs is ""."""
    directory, pairs = shared_directory / "faces/Congress-Morphs", {}
    for row in read_rows(directory / "pairs.csv"):
        pairs.setdefault(row["attempt"], []).append((directory / row["path"], directory / row["reference"]))
    return pairs


@pytest.fixture(scope="module")
def bona_fide_pair(pairs_by_attempt):
    return pairs_by_attempt[""][2]


@pytest.fixture(scope="module")
def impostor_pair(bona_fide_pair, faults_directory):
    return bona_fide_pair[0], faults_directory / "genuine.jpg"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (200, 200), "grey").save("blank.png")


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def write_pair_list(pairs):
    Path("pairs.csv").write_text(
        "path,reference\n" + "".join(f"{first},{second}\n" for first, second in pairs)
    )


def encode_jpeg(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=50)
    return buffer.getvalue()


def test_score_pair_adds_the_logits_of_both_kinds_of_evidence(bundled_detector, bona_fide_pair):
    result, single = bundled_detector.score_pair(*bona_fide_pair), bundled_detector.score(bona_fide_pair[0])
    assert (result.network_score, result.face_box) == (single.score, single.face_box)
    assert result.reference_face_box == bundled_detector.score(bona_fide_pair[1]).face_box
    network_logit = bundled_detector.pair_stage.settings.network_scale(score_to_logit(result.network_score))
    assert score_to_logit(result.score) == pytest.approx(
        network_logit + score_to_logit(result.identity_score)
    )


def test_score_pairs_names_the_role_of_each_unusable_photo(bundled_detector, bona_fide_pair):
    pairs = {
        "document_no_face": ("blank.png", bona_fide_pair[1]),
        "reference_missing_file": (bona_fide_pair[0], "absent.jpg"),
        "document_empty_file+reference_no_face": (b"", "blank.png"),
    }
    results = bundled_detector.score_pairs(pairs.values())
    assert [(result.status, result.score, result.decision) for result in results] == [
        (status, None, None) for status in pairs
    ]


@pytest.mark.parametrize("pairs", ["a.jpg", ["a.jpg", "b.jpg"], None])
def test_score_pairs_refuses_anything_but_a_list_of_pairs(bundled_detector, pairs):
    with pytest.raises(GrlError, match=r"list of \(document, reference\) pairs"):
        list(bundled_detector.score_pairs(pairs))


@pytest.mark.parametrize(
    "copy_image",
    [
        Image.Image.copy,
        ImageOps.mirror,
        lambda image: ImageOps.crop(image, image.width // 10),
        lambda image: ImageOps.scale(image, 0.5),
        encode_jpeg,
        lambda image: encode_jpeg(ImageOps.scale(ImageOps.mirror(ImageOps.crop(image, 20)), 0.7)),
    ],
    ids=["identical", "mirrored", "cropped", "resized", "recompressed", "combined"],
)
def test_score_pair_gives_no_decision_for_a_copied_reference(bundled_detector, faults_directory, copy_image):
    path = faults_directory / "morph.jpg"
    result = bundled_detector.score_pair(path, copy_image(Image.open(path)))
    assert (result.status, result.score, result.decision, result.same_photo) == (
        "same_photo",
        None,
        None,
        True,
    )


def test_score_command_exits_with_3_for_a_copied_reference(run_cli, bundled_detector, faults_directory):
    paths = (faults_directory / "morph.jpg", "--reference", faults_directory / "morph-mirrored.jpg")
    assert run_cli("score", "grl_open", *paths, "--out", "scores.csv").status == 3
    [row] = read_rows("scores.csv")
    assert (row["status"], row["decision"], row["same_photo"]) == ("same_photo", "", "yes")
    assert row["detector_sha256"] == bundled_detector.describe()["pair_sha256"] != bundled_detector.sha256
    assert float(row["threshold"]) == bundled_detector.pair_stage.threshold.value


def test_score_command_resumes_a_pair_list(run_cli, pairs_by_attempt, monkeypatch):
    pairs = pairs_by_attempt[""][:3]
    command, original_score = (
        ("score", "grl_open", "--pairs", "pairs.csv", "--out"),
        PairScorer.score_features,
    )
    Path("reference.jpg").write_bytes(b"")
    write_pair_list([*pairs[:2], (pairs[2][0], "reference.jpg")])

    def interrupt_at_unusable_reference(self, document, reference):
        if isinstance(reference, GrlError):
            raise KeyboardInterrupt
        return original_score(self, document, reference)

    with monkeypatch.context() as patch:
        patch.setattr(PairScorer, "score_features", interrupt_at_unusable_reference)
        run_cli(*command, "scores.csv")
    with monkeypatch.context() as patch:
        patch.setattr("grl_framework.cli.commands.score.__version__", "99")
        assert "pass --overwrite" in run_cli(*command, "scores.csv").err
    Path("reference.jpg").write_bytes(pairs[2][1].read_bytes())
    assert "2 of 3 are done" in run_cli(*command, "scores.csv").err
    assert [Path(row["path"]) for row in read_rows("scores.csv") if row["score"]] == [
        pair[0] for pair in pairs
    ]
    assert "would replace the input" in run_cli(*command, "pairs.csv", "--overwrite").err


def test_calibrate_pairs_excludes_impostors_copies_and_repeated_documents(
    bundled_detector, bona_fide_pair, impostor_pair, pairs_by_attempt
):
    other_document, decisions = pairs_by_attempt[""][1][0], []
    pairs = [impostor_pair, (other_document, other_document), bona_fide_pair, bona_fide_pair]
    calibrated = bundled_detector.calibrate_pairs(
        pairs, 0.5, lambda _, result: decisions.append(result.decision), check=False
    )
    assert decisions[:2] == ["different_person", None]
    threshold = calibrated.pair_stage.threshold
    assert (threshold.count, threshold.value) == (1, bundled_detector.score_pair(*bona_fide_pair).score)
    assert calibrated.threshold == bundled_detector.threshold

    provenance = evolve(bundled_detector.provenance, trained_on=calibrated.pair_stage.calibrated_on)
    with pytest.raises(GrlError, match="the reference of pair 1 trained this detector"):
        evolve(bundled_detector, provenance=provenance).calibrate_pairs(
            [("blank.png", encode_jpeg(Image.open(bona_fide_pair[1])))], 0.5
        )


@pytest.mark.slow
@pytest.mark.parametrize("attempt", ["criminal", "accomplice"])
def test_calibrate_command_refuses_a_list_of_morphs(run_cli, pairs_by_attempt, attempt):
    write_pair_list(pairs_by_attempt[attempt][:6])
    result = run_cli("calibrate", "grl_open", "--pairs", "pairs.csv", "--bpcer", 0.25, "--out", "new.onnx")
    assert (result.status, Path("new.onnx").exists()) == (1, False)
    assert "morph_spliced" in result.err.partition("Suspect photos")[2]


@pytest.mark.slow
def test_calibrate_pairs_accepts_clean_pairs_and_names_an_added_morph(bundled_detector, pairs_by_attempt):
    clean_pairs, morph_pairs = pairs_by_attempt[""][:10], pairs_by_attempt["accomplice"][:5]
    assert bundled_detector.calibrate_pairs(clean_pairs, 0.125).morph_trial.detected_count > 10
    morph_pair = max(
        zip(bundled_detector.score_pairs(morph_pairs), morph_pairs, strict=True),
        key=lambda entry: entry[0].score if entry[0].decision == "morph" else 0,
    )[1]
    with pytest.raises(CalibrationRefusedError) as refusal:
        bundled_detector.calibrate_pairs([*clean_pairs, morph_pair], 0.125)
    assert refusal.value.suspects[0] == str(morph_pair[0])


def test_boep_clears_only_a_bona_fide_pair(bundled_detector, bona_fide_pair, impostor_pair):
    assert boep.initialize() == 0
    document, reference = bona_fide_pair
    expected_score = bundled_detector.score_pair(document, reference).score
    assert boep.detect_morph_differentially(document, 1, reference) == (0, False, expected_score)
    Path("text.jpg").write_text("text")
    for probe, code in [
        (impostor_pair[1], 0),
        (document, 1),
        ("text.jpg", 1),
        ("absent.jpg", 2),
        ("blank.png", 3),
    ]:
        assert boep.detect_morph_differentially(document, 0, probe) == (code, True, 1.0)


def test_boep_returns_codes_instead_of_raising(caplog):
    Path("detector.onnx").write_text("damaged")
    assert (boep.initialize("absent"), boep.initialize("")) == (2, 1)
    assert boep.detect_morph_differentially("blank.png", 0, "blank.png") == (1, True, 1.0)
    assert "detector.onnx: damaged" in caplog.text
