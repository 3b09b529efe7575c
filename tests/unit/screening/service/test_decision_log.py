import hashlib
import json
import stat
from datetime import UTC, datetime

import pytest

from grl_framework import GrlError
from grl_framework.screening.service.decision_log import DecisionLog
from grl_framework.screening.service.schemas import PageResponse, ScoreResponse

IMAGES = dict.fromkeys(["face", "heat_map", "preview"], "data:image/png;base64,AAAA")
RESULT = {"score": 0.9, "decision": "morph", "status": "ok"}
AUDIT_FIELDS = {"request_id": "id", "detector_sha256": "abc", "threshold": 0.5}
RESPONSE = ScoreResponse(
    **RESULT, **IMAGES, **AUDIT_FIELDS, meaning="", scored_at=datetime(2030, 1, 2, tzinfo=UTC)
)
FILES = {"photo": b"content"}
EXPECTED_RECORD = (
    RESULT
    | AUDIT_FIELDS
    | {"scored_at": "2030-01-02T00:00:00Z", "photo_sha256": hashlib.sha256(b"content").hexdigest()}
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "decisions.jsonl"


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_decision_log_appends_private_records_without_images(path):
    for _ in range(2):
        DecisionLog(path).record_response(RESPONSE, FILES)
    assert read_records(path) == [EXPECTED_RECORD] * 2
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_decision_log_writes_one_record_per_page(path):
    unscored = {"score": None, "decision": None, "status": "no_face"}
    pages = [PageResponse(**result, **IMAGES, meaning="") for result in (unscored, RESULT)]
    DecisionLog(path).record_response(RESPONSE.model_copy(update={"pages": pages}), FILES)
    assert read_records(path) == [EXPECTED_RECORD | unscored | {"page": 1}, EXPECTED_RECORD | {"page": 2}]


def test_decision_log_continues_after_rotation(path):
    log = DecisionLog(path)
    rotated_path = path.rename(path.with_suffix(".1"))
    log.record_response(RESPONSE, FILES)
    assert (read_records(rotated_path), read_records(path)) == ([], [EXPECTED_RECORD])


def test_decision_log_terminates_truncated_line(path):
    log = DecisionLog(path)
    path.write_text('{"score"')
    log.record_response(RESPONSE, FILES)
    truncated_line, line = path.read_text().splitlines()
    assert (truncated_line, json.loads(line)) == ('{"score"', EXPECTED_RECORD)


@pytest.mark.parametrize(
    ("name", "expected_error"), [("photo.jpg", r"ends in \.jsonl"), ("absent/log.jsonl", "No such file")]
)
def test_decision_log_rejects_unusable_path(tmp_path, name, expected_error):
    with pytest.raises(GrlError, match=expected_error):
        DecisionLog(tmp_path / name)
    assert not list(tmp_path.iterdir())
