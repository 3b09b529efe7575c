import csv
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve

from grl_framework.evaluation.scores.reader import read_scores
from grl_framework.evaluation.scores.table import write_scores
from grl_framework.evaluation.summarise import summarise_columns, summarise_scores
from grl_framework.plugin import GrlError, Label, Sample
from tests.support.score_rows import THRESHOLD, build_rows


def read_score_text(directory, text):
    (directory / "input.csv").write_text(text, encoding="utf-8")
    return read_scores(directory / "input.csv")


def test_read_scores_round_trips_write_scores(tmp_path):
    rows = build_rows([0.1, 0.5, np.float64(1 - 2**-53), None]) + build_rows([0.3, 0.9], "=tool")
    rows[0] = evolve(rows[0], sample=Sample(Path('@a,"b" 写真.jpg'), Label.BONA_FIDE, subject="-1"))
    path = tmp_path / "scores.csv"
    write_scores(path, rows, THRESHOLD)
    header, *records = csv.reader(path.read_text(encoding="utf-8").splitlines())
    assert header[:5] == ["path", "score", "decision", "status", "label"]
    assert [record[2] for record in records] == ["bona_fide", "bona_fide", "morph", "", "bona_fide", "morph"]
    assert not any(cell.startswith(tuple("=+-@")) for record in records for cell in record)
    columns = read_scores(path)
    assert columns.path.tolist() == [str(row.sample.path) for row in rows]
    assert columns.score[2] == 1 - 2**-53
    assert summarise_columns(columns, None).test_sets == summarise_scores(rows, None, {}).test_sets


@pytest.mark.parametrize(
    "text",
    [
        "label,score\n0,-1.5\n1,0.25\n0,2e3\n",
        "Label;Score\nreal;-1,5\nmorph;0,25\nreal;2000\n",
        "\ufefflabel,score\n0,−1.5\n1,.25\n0,+2000\n",
    ],
)
def test_read_scores_parses_number_formats(tmp_path, text):
    assert read_score_text(tmp_path, text).score.tolist() == [-1.5, 0.25, 2000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,score\n", "no scores"),
        ("label,score\n0,0.1\n1,nan\n", "line 3: the score 'nan'"),
        ("label,score\n0,0.1\n1,high\n", "line 3: the score 'high'"),
        ("label,score\n0,0.1\n1,\n", "line 3: no score"),
        ("label;score\n0;12\n1;1,234\n", "line 3: .*decimals or thousands"),
        ("label,score,status\n0,0,no_face\n1,1,ok\n", "line 2: has a score but the status 'no_face'"),
        (
            "path,label,score\na,0,0.1\nb,1,0.9\na,1,0.1\n",
            "line 4: a is listed twice.*another label on line 2",
        ),
        ("path,label,score\nx/a,0,0.1\n./x\\a,1,0.1\n", "line 3: .*another label on line 2"),
        ("path,label,score,condition\na,0,0.1,original\na,1,0.1,jpeg64\n", "line 3: .*another label"),
        (
            "path,label,score\na,0,0.1\nb,1,0.9\nb,1,0.8\n",
            "line 4: b is listed twice.*another score on line 3",
        ),
    ],
)
def test_read_scores_rejects_invalid_row_with_line_number(tmp_path, text, message):
    with pytest.raises(GrlError, match=message):
        read_score_text(tmp_path, text)


def test_read_scores_rejects_shared_duplicate_rows_file(shared_directory):
    with pytest.raises(GrlError, match=r"line 6: a is listed twice.*line 2"):
        read_scores(shared_directory / "inputs/faults/duplicate-rows.csv")


def test_read_scores_counts_repeated_row_once_and_keeps_rows_without_path(tmp_path):
    columns = read_score_text(tmp_path, "path,label,score\na,0,0.1\nb,1,0.9\nb,1,0.9\n,0,0.2\n,1,0.2\n")
    assert columns.path.tolist() == ["a", "b", "", ""]


@pytest.mark.parametrize("column", ["test_set", "condition", "matched_to", "attack", "Reference", "probe"])
def test_read_scores_keeps_repeated_path_with_distinguishing_column(tmp_path, column):
    columns = read_score_text(tmp_path, f"path,label,score,{column}\na,1,0.1,x\na,1,0.2,y\n")
    assert columns.score.tolist() == [0.1, 0.2]


def test_read_scores_merges_spellings_of_attack_name(tmp_path):
    columns = read_score_text(tmp_path, "label,score,attack\n1,0,OpenCV\n1,0,opencv.\n1,0,OPENCV\n1,0,N/A\n")
    assert columns.attack.tolist() == ["OpenCV", "OpenCV", "OpenCV", ""]


def test_read_scores_accepts_manifest_column_aliases_and_unknown_subjects(tmp_path):
    text = "file,class,score,tool,identity,person2\na,0,0,n/a,p,p2\nb,1,1,x,-,q\nc,0,0,,unknown,\n"
    columns = read_score_text(tmp_path, text)
    actual = [column.tolist() for column in (columns.path, columns.attack, columns.subject, columns.subject2)]
    assert actual == [["a", "b", "c"], ["", "x", ""], ["p", "", ""], ["", "q", ""]]
