import random

import pytest
from starlette.exceptions import HTTPException

from grl_framework.screening.service.multipart import FileFormParser
from tests.support.service import CLOSING_BOUNDARY, MULTIPART_HEADERS, build_part

BODY = build_part("photo", b"first\r\n--") + build_part("reference", b"second") + CLOSING_BOUNDARY


def parse_chunks(chunks, content_type=MULTIPART_HEADERS["Content-Type"]):
    parser = FileFormParser(content_type, ["photo", "reference"])
    for chunk in chunks:
        parser.write_chunk(chunk)
    return parser.get_files()


@pytest.mark.parametrize("seed", range(20))
def test_parser_result_is_independent_of_chunk_boundaries(seed):
    offsets = sorted(random.Random(seed).sample(range(len(BODY)), 30))
    chunks = [BODY[start:end] for start, end in zip([0, *offsets], [*offsets, len(BODY)], strict=True)]
    assert parse_chunks(chunks) == {"photo": b"first\r\n--", "reference": b"second"}


def test_parser_rejects_every_truncation():
    for length in range(len(BODY.rstrip())):
        with pytest.raises(HTTPException, match=r"400: .*closing boundary"):
            parse_chunks([BODY[:length]])


def test_parser_accepts_header_variants():
    part = (
        b"--b\r\ncontent-type: image/png\r\nCONTENT-DISPOSITION: form-data; filename=a; name=photo\r\n\r\nx"
    )
    assert parse_chunks([part, b"\r\n--b--"], 'Multipart/Form-Data; Boundary="b"') == {"photo": b"x"}


@pytest.mark.parametrize(
    ("body", "expected_error"),
    [
        (build_part("image", b""), "422: unknown field 'image'; the service takes photo, reference"),
        (build_part("photo", b"") * 2, "422: the field photo is repeated"),
        (b'--b\r\nContent-Disposition: form-data; name="photo"\r\n\r\nx\r\n', "422: photo must be a file"),
        (build_part("photo", b"") + b"--b\r\nContent-Type: image/png\r\n\r\nx\r\n", "400: .* with a name"),
        (b"--b\r\nnot a header\r\n\r\n", "400: the multipart body is malformed"),
    ],
)
def test_parser_rejects_invalid_parts(body, expected_error):
    with pytest.raises(HTTPException, match=expected_error):
        parse_chunks([body, CLOSING_BOUNDARY])


def test_parser_requires_boundary():
    with pytest.raises(HTTPException, match=r"400: .*no multipart boundary"):
        parse_chunks([BODY], "multipart/form-data")
