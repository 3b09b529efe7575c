import shutil

import pytest
from PIL import Image, ImageOps

from grl_framework import GrlError
from tests.support.dlib_reference import find_dlib_models
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_set_options, run_minimal_recipe

IMPOSTOR_PHOTO = "congress/2015/W000794.jpg"


@pytest.fixture
def run_audit(run_cli, shared_directory, tmp_path, monkeypatch):
    """Audits 12 Congress portraits plus `training_photos` against `test_photos`, under new file names."""
    monkeypatch.setenv("GRL_WEIGHTS", str(find_dlib_models()))

    def run_audit(training_photos, test_photos, validation=0):
        portraits = sorted((shared_directory / "faces/congress/2015").glob("A*.jpg"))[:12]
        overrides = ["data.train.drawn.enabled=false", f"data.validation={validation}"]
        for split, photos in (("train", portraits + training_photos), ("test", test_photos)):
            (tmp_path / split).mkdir()
            for index, photo in enumerate(photos):
                shutil.copy(shared_directory / "faces" / photo, tmp_path / split / f"{split}{index}.jpg")
            overrides += [f"data.{split}.custom.use=folder", f"data.{split}.custom.path={split}"]
        options = build_set_options(*MINIMAL_OVERRIDES, *overrides)
        return run_cli("data", "audit", "demo", "--data", tmp_path, *options)

    return run_audit


def list_london_photos(shared_directory, subject_id):
    return sorted((shared_directory / "faces/FRLL-Morphs/facelab_london/raw").rglob(f"{subject_id}_*.jpg"))


def test_run_stops_on_shared_subject_id(tmp_path):
    with pytest.raises(GrlError, match="People in training and unseen: failed"):
        run_minimal_recipe(tmp_path, "data.test.unseen.first_person=8")
    assert not (tmp_path / "checkpoint.pt").exists()


def test_audit_fails_on_one_subject_under_two_ids(run_audit, shared_directory):
    neutral, smiling = list_london_photos(shared_directory, "099")
    result = run_audit([neutral], [smiling])
    assert result.status == 1
    assert "People in training and custom: failed. One subject under two IDs" in result.out
    assert "train12.jpg and" in result.out
    assert "Duplicates in training and custom: passed" in result.out


def test_audit_fails_on_cropped_mirrored_copy(run_audit, shared_directory, tmp_path):
    image = Image.open(shared_directory / "faces" / IMPOSTOR_PHOTO)
    ImageOps.mirror(ImageOps.crop(image, 20)).save(tmp_path / "copy.jpg")
    result = run_audit([IMPOSTOR_PHOTO], [tmp_path / "copy.jpg"])
    assert result.status == 1
    assert "Duplicates in training and custom: failed. 1 in both splits" in result.out


def test_audit_warns_of_similar_subjects(run_audit):
    result = run_audit(["congress/2015/C001067.jpg"], [IMPOSTOR_PHOTO])  # the closest two of 700 subjects
    assert result.status == 0
    assert "People in training and custom: warning" in result.out


def test_audit_passes_and_caches_no_personal_data(run_audit, tmp_path, monkeypatch):
    monkeypatch.setenv("GRL_CACHE", str(tmp_path / "cache"))
    assert "People in training and custom: passed" in run_audit([], [IMPOSTOR_PHOTO]).out
    assert not list((tmp_path / "cache").rglob("*.safetensors"))


def test_audit_drops_training_subject_from_validation(run_audit, shared_directory):
    subject_ids = ("099", "126", "082", "137")
    photos = [
        photo for subject_id in subject_ids for photo in list_london_photos(shared_directory, subject_id)
    ]
    result = run_audit(photos, [IMPOSTOR_PHOTO], validation=0.4)
    assert result.status == 0
    assert "Validation photos: dropped" in result.out
    assert "People in training and validation: warning" in result.out  # 099 and 126 are similar


def test_audit_reports_missing_recogniser_weights(run_audit, monkeypatch):
    monkeypatch.delenv("GRL_WEIGHTS")
    result = run_audit([], [IMPOSTOR_PHOTO])
    assert result.status == 0
    assert "Faces: not checked" in result.out
    assert "dlib_face_recognition_resnet_model_v1.dat" in result.out
    assert "People in training and custom: not checked" in result.out


def test_audit_warns_of_frll_file_properties(run_cli, shared_directory, tmp_path):
    source = shared_directory / "faces/FRLL-Morphs/facelab_london"
    for name in ("raw/neutral", "morph_opencv"):
        (tmp_path / name).mkdir(parents=True)
        for photo in sorted((source / name).glob("*.jpg"))[:10]:
            shutil.copy(photo, tmp_path / name)
    options = build_set_options(
        *MINIMAL_OVERRIDES, "data.test.frll.use=frll", f"data.test.frll.path={tmp_path}"
    )
    result = run_cli("data", "audit", "demo", *options)
    assert result.status == 0
    assert "File properties of opencv morphs in frll: warning" in result.out
