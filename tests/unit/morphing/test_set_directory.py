import json

import pytest

from grl_framework.errors import GrlError
from grl_framework.fileio.overwrite import OutputExistsError
from grl_framework.morphing.set_directory import SETTINGS_FILE, MorphSetDirectory
from grl_framework.plugin import Context

SETTINGS = {"alpha": 0.5, "morphers": {"opencv": {"keep_texture": 0.0}}, "count": 3}


def write_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("content")


def test_check_settings_accepts_a_later_option_only_at_its_default(tmp_path):
    (tmp_path / SETTINGS_FILE).write_text(json.dumps(SETTINGS))
    defaults = {"opencv": {"keep_texture": 0.0, "interpolation": "bilinear"}}
    directory = MorphSetDirectory(tmp_path)
    directory.check_settings(SETTINGS | {"morphers": defaults}, defaults)
    changed = {"opencv": {"keep_texture": 0.0, "interpolation": "bicubic"}}
    with pytest.raises(OutputExistsError, match="differs in its morpher opencv"):
        directory.check_settings(SETTINGS | {"morphers": changed}, defaults)


@pytest.mark.parametrize(
    ("stored_text", "message"),
    [
        ("[]", "is corrupt"),
        (json.dumps(SETTINGS | {"alpha": 0.3}), "differs in its alpha"),
        (json.dumps(SETTINGS | {"count": 4}), "differs in its count"),
    ],
)
def test_check_settings_rejects_another_set_unless_overwrite(tmp_path, stored_text, message):
    (tmp_path / SETTINGS_FILE).write_text(stored_text)
    with pytest.raises(GrlError, match=message):
        MorphSetDirectory(tmp_path).check_settings(SETTINGS, {})
    MorphSetDirectory(tmp_path, overwrite=True).check_settings(SETTINGS, {})


def test_start_set_with_overwrite_deletes_only_generated_files(tmp_path):
    user_files = ["notes.txt", "bona_fide/ann.jpg", "morph/opencv/ann+bo.jpg"]
    write_files(tmp_path, *user_files, "manifest.csv", "bona_fide/00000-a.jpg", "morph/x/00000-a+00001-b.jpg")
    MorphSetDirectory(tmp_path, overwrite=True).start_set(SETTINGS)
    assert set(tmp_path.rglob("*.*")) == {tmp_path / name for name in [*user_files, SETTINGS_FILE]}


def test_check_output_protects_inputs_even_with_overwrite(tmp_path):
    write_files(tmp_path, "set/bona_fide/00000-a.jpg", "list.csv")
    with pytest.raises(GrlError, match="would replace the input"):
        MorphSetDirectory(tmp_path / "set", overwrite=True).check_output(
            tmp_path / "list.csv", [tmp_path / "set/bona_fide/00000-a.jpg"]
        )


@pytest.mark.parametrize(
    ("names", "is_kept"), [([], False), ([SETTINGS_FILE], True), ([SETTINGS_FILE, "manifest.csv"], False)]
)
def test_use_cache_keeps_personal_data_only_for_an_unfinished_set(tmp_path, names, is_kept):
    with MorphSetDirectory(tmp_path).use_cache(Context()) as context:
        write_files(context.personal_cache, "entry")
        write_files(tmp_path, *names)
    assert context.personal_cache.exists() == is_kept
