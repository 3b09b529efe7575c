import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grl_framework.fileio.csv_table import read_table
from grl_framework.fileio.text import escape_csv_cell
from grl_framework.plugin import GrlError, Label
from grl_framework.plugin.tables import parse_labels

PLAIN_CSV = "path,label\na b.jpg,real\nJosé.jpg,morph\n"


def parse_text(directory, text, encoding="utf-8"):
    path = directory / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, {"path": ["file name", "image"], "label": ["class"]}, {"subject": []})


@pytest.mark.parametrize(
    "text",
    [
        PLAIN_CSV,
        PLAIN_CSV.rstrip(),
        "\ufeff" + PLAIN_CSV,
        *(PLAIN_CSV.replace(",", separator) for separator in (";", "\t", "|", ", ", " ; ")),
        *(
            PLAIN_CSV.replace("\n", ending)
            for ending in ("\r\n", "\r", ",\n", "\n\n", "\n,\n", "\n---,---\n")
        ),
        "sep=;\n" + PLAIN_CSV.replace(",", ";"),
        "The path and label of each photo\n\nMade by,me\n" + PLAIN_CSV,
        PLAIN_CSV.replace("path,label", "File_Name, CLASS (true)"),
        PLAIN_CSV.replace("\nJosé", "\n# second batch\npath,label\nJosé"),
        '"path", "label"\n"a b.jpg" , "real"\n"José.jpg", "morph"\n',
        ",label,image,path\n0,real,x,a b.jpg\n1,morph,y,José.jpg\n",
        'path label\n"a b.jpg"   real\nJosé.jpg morph\n',
    ],
)
def test_read_table_accepts_spreadsheet_variants(tmp_path, text):
    table = parse_text(tmp_path, text)
    assert (table.cells("path"), table.cells("label")) == (["a b.jpg", "José.jpg"], ["real", "morph"])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_read_table_decodes_utf_16(tmp_path, encoding):
    assert parse_text(tmp_path, "\ufeff" + PLAIN_CSV, encoding).cells("path") == ["a b.jpg", "José.jpg"]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Dvořák", "cp1250"), ("Иван", "cp1251"), ("Søren", "cp1252")]
)
def test_read_table_rejects_legacy_code_pages(tmp_path, name, encoding):
    with pytest.raises(GrlError, match=r"line 3: not Unicode.*save it as UTF-8"):
        parse_text(tmp_path, f"path,label\na.jpg,0\n{name}.jpg,1\n", encoding)


@pytest.mark.parametrize(
    "text", ["a,1,0.5\nb,0,0.25", "# ours\n\na  1 0.5\n b 0\t 0.25 \n", "a;1;0.5;\nb;0;0.25;"]
)
def test_read_table_applies_a_given_header(tmp_path, text):
    (tmp_path / "t").write_text(text)
    table = read_table(tmp_path / "t", {"label": [], "score": []}, {}, header=["id", "label", "score"])
    assert (table.cells("label"), table.parse_float_column("score").tolist()) == (["1", "0"], [0.5, 0.25])
    assert table.others.cells("id") == ["a", "b"]
    with pytest.raises(GrlError, match="does not have the columns label, score"):
        read_table(tmp_path / "t", {"label": []}, {}, header=["label", "score"])


def test_read_table_separates_named_and_extra_columns(tmp_path):
    (tmp_path / "t").write_text(",score (A),score (B),class,Age,Age\n0,1,2,3,4,5\n")
    table = read_table(
        tmp_path / "t", {"score": [], "label": ["class"]}, {}, column_names={"score": "score (B)"}
    )
    assert table.cells("score") == ["2"]
    others = {name: table.others.cells(name) for name in table.others.names}
    assert others == {"score (A)": ["1"], "Age": ["4"], "Age (column 6)": ["5"]}
    with pytest.raises(GrlError, match="no 'logit' column"):
        read_table(tmp_path / "t", {"score": []}, {}, column_names={"score": "logit"})


@pytest.mark.parametrize("name", ["фильм1.jpg", "صورة.jpg", "aΩb.png"])
def test_read_table_keeps_non_latin_names(tmp_path, name):
    assert parse_text(tmp_path, f"path,label\r\n{name},0\r\n").cells("path") == [name]


def test_table_lines_count_titles_empty_lines_and_multiline_cells(tmp_path):
    assert list(parse_text(tmp_path, "Title\n" + PLAIN_CSV).lines) == [3, 4]
    table = parse_text(tmp_path, 'Title\npath,label,subject\n\n"a\nb",0\nc,1,p\n')
    assert (table.lines, table.cells("subject")) == ([4, 6], ["", "p"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("path,kind\na,0\n", "no 'label' column.*line 1 reads 'path,kind'"),
        ("image,file name,label\na,b,0\n", "columns 1 and 2 could both be 'path'"),
        ("path,label\na,0\nb,c,1\n", "line 3: 3 cells"),
        ('path,label\na,0\n"b,1\nc,1\n', "line 3: a quote is never closed"),
    ],
)
def test_read_table_rejects_a_malformed_file(tmp_path, text, message):
    with pytest.raises(GrlError, match=message):
        parse_text(tmp_path, text)


def test_read_table_reports_a_missing_file(tmp_path):
    with pytest.raises(GrlError, match=r"none\.csv"):
        read_table(tmp_path / "none.csv", {"path": []}, {})


def test_parse_labels_accepts_aliases(tmp_path):
    bona_fide = ["bonafide", "Bona Fide", "bona_fide", "BONA-FIDE", "genuine", "real", "0", "0.0"]
    morph = ["attack", "Morph", "morphed", "1", "1.0"]
    table = parse_text(tmp_path, "path,label\n" + "".join(f"a,{label}\n" for label in bona_fide + morph))
    assert parse_labels(table).tolist() == [Label.BONA_FIDE] * len(bona_fide) + [Label.MORPH] * len(morph)


@pytest.mark.parametrize("label", ["maybe", "-1", "0.1", "10", "true", ""])
def test_parse_labels_reports_the_line_of_an_unknown_label(tmp_path, label):
    with pytest.raises(GrlError, match=r"table\.csv, line 4: .*label"):
        parse_labels(parse_text(tmp_path, f"{PLAIN_CSV}c.jpg,{label}\n"))


@settings(deadline=None)
@given(st.lists(st.text("=+-@' \t\r\n\",;#a.", min_size=1, max_size=6), min_size=1, max_size=3))
def test_escape_csv_cell_disables_formulas_and_round_trips(tmp_path_factory, names):
    assert not any(escape_csv_cell(name).lstrip().startswith(tuple("=+-@")) for name in names)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["path", "label"], *([escape_csv_cell(name), "0"] for name in names)])
    assert read_table(path, {"path": []}, {}).cells("path") == names


@settings(deadline=None, derandomize=True, max_examples=300)
@given(
    st.sampled_from(",;\t|"),
    st.lists(st.lists(st.text('ab ,;"\r\n', max_size=4), max_size=3), max_size=5),
    st.sampled_from(["", " "]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_read_table_matches_csv_reader_rows_and_lines(tmp_path_factory, separator, rows, padding, ending):
    def quote_cell(cell):
        return '"' + cell.replace('"', '""') + '"' if set(cell) - set("ab") else cell

    rows = [["path", "label", "subject"], *rows]
    text = "".join((separator + padding).join(map(quote_cell, row)) + ending for row in rows)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    expected, line = [], 1
    for row in reader:
        if "".join(row).strip():
            expected.append((line, *[cell.strip() for cell in [*row, "", ""][:3]]))
        line = reader.line_num + 1
    table = parse_text(tmp_path_factory.getbasetemp(), text)
    assert list(zip(table.lines, *map(table.cells, rows[0]), strict=True)) == expected[1:]
