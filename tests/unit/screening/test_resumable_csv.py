import os

import pytest

from grl_framework.screening.resumable_csv import ResumableCsv, compute_input_digest

COLUMNS = ("path", "score")
ROWS = [{"path": "a\n,é", "score": "0.5"}, {"path": "a", "score": "0.25"}]


@pytest.fixture
def input_paths(tmp_path):
    (tmp_path / "input.jpg").write_bytes(b"first")
    return [tmp_path / "input.jpg"]


def interrupt_after_job(path, job_name, input_paths):
    with pytest.raises(KeyboardInterrupt), ResumableCsv(path, COLUMNS, "key").open_writer() as write_rows:
        write_rows(job_name, compute_input_digest(input_paths), ROWS)
        raise KeyboardInterrupt


def test_resumable_csv_returns_the_rows_of_unchanged_files(tmp_path, input_paths):
    interrupt_after_job(tmp_path / "out.csv", "job", input_paths)
    output = ResumableCsv(tmp_path / "out.csv", COLUMNS, "key")
    assert output.find_finished_rows("job", input_paths) == ROWS
    assert output.find_finished_rows("other job", input_paths) is None


def test_resumable_csv_detects_new_content_with_the_same_size_and_time(tmp_path, input_paths):
    interrupt_after_job(tmp_path / "out.csv", "job", input_paths)
    status = input_paths[0].stat()
    input_paths[0].write_bytes(b"other")
    os.utime(input_paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert ResumableCsv(tmp_path / "out.csv", COLUMNS, "key").find_finished_rows("job", input_paths) is None


def test_resumable_csv_never_resumes_a_missing_file(tmp_path):
    interrupt_after_job(tmp_path / "out.csv", "job", [tmp_path / "absent.jpg"])
    output = ResumableCsv(tmp_path / "out.csv", COLUMNS, "key")
    assert output.find_finished_rows("job", [tmp_path / "absent.jpg"]) is None


def test_resumable_csv_survives_a_truncated_journal_line(tmp_path, input_paths):
    for job_name in ("first", "truncated"):
        interrupt_after_job(tmp_path / "out.csv", job_name, input_paths)
    journal_path = tmp_path / ".out.csv.unfinished"
    journal_path.write_bytes(journal_path.read_bytes()[:-9])
    interrupt_after_job(tmp_path / "out.csv", "last", input_paths)
    output = ResumableCsv(tmp_path / "out.csv", COLUMNS, "key")
    rows = [output.find_finished_rows(name, input_paths) for name in ("first", "truncated", "last")]
    assert rows == [ROWS, None, ROWS]


def test_resumable_csv_resumes_only_its_own_unfinished_file(tmp_path, input_paths):
    interrupt_after_job(path := tmp_path / "out.csv", "job", input_paths)
    assert ResumableCsv(path, COLUMNS, "key").is_resuming
    assert not ResumableCsv(path, COLUMNS, "other key").is_resuming
    path.write_text("another,table\n")
    assert not ResumableCsv(path, COLUMNS, "key").is_resuming
    with ResumableCsv(path, COLUMNS, "key").open_writer():
        pass
    assert not ResumableCsv(path, COLUMNS, "key").is_resuming
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["input.jpg", "out.csv"]
