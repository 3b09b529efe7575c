import pytest

from grl_framework.faces.status import Status
from grl_framework.metrics.threshold import Threshold
from grl_framework.screening.results import PairResult
from grl_framework.screening.service.descriptions import STATUS_DESCRIPTIONS, describe_pair_result

THRESHOLD = Threshold(0.5, 0.05, 100, 0.01, 0.1)


def test_status_descriptions_cover_every_upload_status():
    assert set(Status) - STATUS_DESCRIPTIONS.keys() == {Status.OK, Status.MISSING, Status.UNREADABLE}


@pytest.mark.parametrize(
    ("result", "expected_text"),
    [
        (PairResult(0.9, "different_person", "ok"), "the document looks morphed"),
        (PairResult(None, None, "same_photo", same_photo=True), "the document looks morphed"),
        (PairResult(0.1, "bona_fide", "ok"), "The document alone would be flagged"),
    ],
)
def test_describe_pair_result_reports_flagged_document(result, expected_text):
    assert expected_text in describe_pair_result(result, THRESHOLD, "morph")
    assert expected_text not in describe_pair_result(result, THRESHOLD, "bona_fide")


def test_describe_pair_result_names_each_unusable_photo():
    result = PairResult(None, None, "document_unsupported_format:psd+reference_no_face")
    assert describe_pair_result(result, THRESHOLD, None).startswith(
        "Document: The file's format cannot be read. Reference: No face was found."
    )
