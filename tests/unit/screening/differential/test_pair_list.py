import pytest

from grl_framework import GrlError
from grl_framework.plugin import Label
from grl_framework.screening.differential.pair_list import is_pair_list, read_pair_list


@pytest.mark.parametrize(
    "text",
    [
        "path,reference,label\na b.jpg,live/a.jpg,0\n\"c,d.jpg\",e.jpg,1",
        "\ufeffGate 4\r\n\r\nLabel;Probe;Document;\r\n"
        "Bona fide;live\\a.jpg; a b.jpg;\r\n;;;\r\nMORPH;e.jpg;c,d.jpg;\r\n",
        "PATH\tReference\tlabel\n---\t---\n# checked\n"
        "a b.jpg\tlive/a.jpg\t0\nPATH\tReference\tlabel\nc,d.jpg\te.jpg\t1\n\n",
    ],
)  # fmt: skip
def test_read_pair_list_accepts_spreadsheet_variants(tmp_path, text):
    (path := tmp_path / "pairs.csv").write_bytes(text.encode())
    assert is_pair_list(path)
    assert [(record.document, record.reference, record.label) for record in read_pair_list(path)] == [
        (tmp_path / "a b.jpg", tmp_path / "live/a.jpg", Label.BONA_FIDE),
        (tmp_path / "c,d.jpg", tmp_path / "e.jpg", Label.MORPH),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.jpg,0\n", "no 'reference' column"),
        ("path,reference\n", "lists no pairs"),
        ("path,reference\n\na.jpg\n", "line 3: the reference is empty"),
        ("path,reference\na,b.jpg,c.jpg\n", "line 2: 3 cells under a header of 2"),
        ('path,reference\na.jpg,"b.jpg\nc.jpg,d.jpg\n', "line 2: a quote is never closed"),
        ("path,reference,label\na.jpg,b.jpg,maybe\n", "line 2: unknown label 'maybe'"),
    ],
)
def test_read_pair_list_names_the_cause_of_an_error(tmp_path, text, message):
    (path := tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(GrlError, match=message):
        read_pair_list(path)


def test_read_pair_list_can_ignore_labels_and_keeps_other_columns(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("path,reference,label,Gate\na.jpg,b.jpg,,4\n")
    [record] = read_pair_list(path, ignore_labels=True)
    assert (record.label, record.extra_cells) == (None, {"Gate": "4"})
