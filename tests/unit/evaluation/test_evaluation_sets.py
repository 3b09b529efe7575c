import pytest

from grl_framework.errors import GrlError
from grl_framework.evaluation.evaluation_sets import read_pair_set

PAIR_LIST = (
    "path,reference,label,attack,attempt\n"
    "a.jpg,a2.jpg,0,none,\nm.jpg,a2.jpg,1,OpenCV.,Criminal\nm.jpg,b2.jpg,1,opencv,accomplice\n"
)


def test_read_pair_set_normalises_attack_names_and_counts_repeated_pair_once(tmp_path):
    (tmp_path / "pairs.csv").write_text(PAIR_LIST + "a.jpg,a2.jpg,0,,\n")
    pair_set = read_pair_set(tmp_path / "pairs.csv")
    assert [sample.attack for sample in pair_set.samples] == ["", "opencv, criminal", "opencv, accomplice"]
    assert [path.name for path in pair_set.references] == ["a2.jpg", "a2.jpg", "b2.jpg"]
    documents = [(sample.path.name, sample.attack) for sample in pair_set.list_photos()]
    assert documents == [("a.jpg", ""), ("m.jpg", "opencv")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIR_LIST + "a.jpg,b2.jpg,1,,\n", "line 5: a.jpg is listed before with another label"),
        (PAIR_LIST + "m.jpg,b2.jpg,1,webmorph,\n", "line 5: this pair is listed before with another attack"),
        ("path,reference,label\na.jpg,b.jpg,0\n", "no morph photos"),
        ("path,reference\na.jpg,b.jpg\n", "no 'label' column"),
    ],
)
def test_read_pair_set_rejects_invalid_list(tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(GrlError, match=message):
        read_pair_set(tmp_path / "pairs.csv")
