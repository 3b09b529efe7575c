import os

import pytest

from grl_framework.errors import GrlError
from grl_framework.fileio.overwrite import OutputExistsError, check_output_directory, check_output_file


@pytest.fixture
def output_path(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("content")
    return path


def test_check_output_file_requires_overwrite_only_for_content(tmp_path, output_path):
    check_output_file(tmp_path / "new" / "scores.csv")
    check_output_file(output_path, overwrite=True)
    with pytest.raises(OutputExistsError, match=r"--json .*scores\.csv exists; pass --overwrite"):
        check_output_file(output_path, option="--json")
    output_path.write_text("")
    check_output_file(output_path)


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_check_output_file_never_replaces_an_input(tmp_path, output_path, create_link):
    create_link(output_path, tmp_path / "alias")
    with pytest.raises(GrlError, match=r"would replace the input .*alias"):
        check_output_file(output_path, overwrite=True, inputs=[tmp_path / "missing", tmp_path / "alias"])


def test_check_output_rejects_the_wrong_file_type(tmp_path, output_path):
    os.mkfifo(tmp_path / "pipe")
    for check, path, message in [
        (check_output_file, tmp_path, "is a directory"),
        (check_output_file, tmp_path / "pipe", "not a regular file"),
        (check_output_file, output_path / "a" / "b", r"scores\.csv is not a directory"),
        (check_output_directory, output_path, "is a file"),
    ]:
        with pytest.raises(GrlError, match=message):
            check(path, overwrite=True)


def test_check_output_directory_considers_only_matching_entries(tmp_path, output_path):
    assert check_output_directory(tmp_path / "new") == []
    assert check_output_directory(tmp_path, ["*.json"], inputs=[output_path]) == []
    with pytest.raises(OutputExistsError, match=r"already contains scores\.csv"):
        check_output_directory(tmp_path)
    assert check_output_directory(tmp_path, ["*.csv"], overwrite=True) == [output_path]
    assert output_path.read_text() == "content"


def test_check_output_directory_protects_inputs_in_subdirectories(tmp_path, output_path):
    with pytest.raises(GrlError, match="would replace the input"):
        check_output_directory(tmp_path.parent, [tmp_path.name], overwrite=True, inputs=[output_path])
