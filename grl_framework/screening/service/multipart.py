"""An incremental, in-memory parser of multipart/form-data bodies that contain only files."""

from collections.abc import Sequence
from http import HTTPStatus

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException

_MAX_ECHOED_NAME_LENGTH = 40


class FileFormParser:
    """Collects one file for each of `field_names` that the body has.

    Every method raises `HTTPException`: 400 for a malformed body, and 422 for a field that is unknown,
    repeated or not a file. No part is ignored, because a dropped reference would change the decision.
    """

    def __init__(self, content_type: str, field_names: Sequence[str]) -> None:
        self._field_names = field_names
        self._chunks_by_field: dict[str, list[bytes]] = {}
        self._part_chunks: list[bytes] = []
        self._header_name, self._header_value = bytearray(), bytearray()
        self._disposition = b""
        self._has_closing_boundary = False
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "the Content-Type header has no multipart boundary")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": lambda data, start, end: self._header_name.extend(data[start:end]),
                    "on_header_value": lambda data, start, end: self._header_value.extend(data[start:end]),
                    "on_header_end": self._finish_header,
                    "on_headers_finished": self._start_file,
                    "on_part_data": lambda data, start, end: self._part_chunks.append(data[start:end]),
                    "on_end": self._finish_body,
                },
            )
        except FormParserError as error:
            raise _build_malformed_error(str(error)) from error

    def write_chunk(self, chunk: bytes) -> None:
        """Parse the next `chunk` of the body."""
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise _build_malformed_error(str(error)) from error

    def get_files(self) -> dict[str, bytes]:
        """Return the contents by field name. Call it after the last chunk."""
        # MultipartParser.finalize accepts a body that ends inside a part.
        if not self._has_closing_boundary:
            raise _build_malformed_error("it ends before its closing boundary")
        return {name: b"".join(chunks) for name, chunks in self._chunks_by_field.items()}

    def _finish_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def _start_file(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        if b"name" not in parameters:
            raise _build_malformed_error("a part has no Content-Disposition header with a name")
        name = parameters[b"name"].decode(errors="replace")
        if name not in self._field_names:
            expected = ", ".join(self._field_names)
            message = f"unknown field {name[:_MAX_ECHOED_NAME_LENGTH]!r}; the service takes {expected}"
        elif b"filename" not in parameters:
            message = f"{name} must be a file, as in curl -F {name}=@face.jpg, not text"
        elif name in self._chunks_by_field:
            message = f"the field {name} is repeated; send one {name} per request"
        else:
            self._chunks_by_field[name] = self._part_chunks = []
            return
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, message)

    def _finish_body(self) -> None:
        self._has_closing_boundary = True


def _build_malformed_error(cause: str) -> HTTPException:
    return HTTPException(HTTPStatus.BAD_REQUEST, f"the multipart body is malformed: {cause}")
