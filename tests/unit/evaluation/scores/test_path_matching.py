import numpy as np
import pytest

from grl_framework.errors import GrlError
from grl_framework.evaluation.scores.path_matching import build_path_keys


def match_paths(first_paths, second_paths):
    first_keys, second_keys, rule = build_path_keys(
        np.array(first_paths, object), np.array(second_paths, object)
    )
    return (first_keys == second_keys).tolist(), rule


@pytest.mark.parametrize(
    ("second_paths", "expected"),
    [
        (["/data/x/1.jpg", "/other/y/2.jpg"], ([True, False], "")),
        (["./x/1.jpg", "y\\2.jpg"], ([True, True], "by path ending")),
        (["1", "2"], ([True, True], "by path ending")),
        (["D:\\faces\\1.jpg", "D:\\faces\\2.jpg"], ([True, True], "by file name")),
    ],
)
def test_build_path_keys_applies_first_matching_rule(second_paths, expected):
    assert match_paths(["/data/x/1.jpg", "/data/y/2.jpg"], second_paths) == expected


def test_build_path_keys_distinguishes_equal_file_names_by_relative_path():
    assert match_paths(["/data/x/1.jpg", "/data/y/1.jpg"], ["x/1.jpg", "y/1.jpg"])[0] == [True, True]


@pytest.mark.parametrize("second_paths", [["1.jpg", "2.jpg"], ["/other/x/1.jpg", "/other/y/1.jpg"]])
def test_build_path_keys_rejects_ambiguous_file_name(second_paths):
    with pytest.raises(GrlError, match=r"1\.jpg could be /data/x/1\.jpg or /data/y/1\.jpg"):
        match_paths(["/data/x/1.jpg", "/data/y/1.jpg"], second_paths)
