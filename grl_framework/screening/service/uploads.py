"""Reads a request's body into memory, within a size limit and a timeout."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request

from grl_framework.screening.service.multipart import FileFormParser

MEGABYTE = 2**20
UPLOAD_TIMEOUT_SECONDS = 60  # an upload holds a queue slot and delays shutdown


def check_headers(request: Request, max_upload_mb: int) -> None:
    """Raise `HTTPException` for a Content-Length over the limit (413) or another Content-Type (415)."""
    _check_size(int(request.headers.get("content-length", 0)), max_upload_mb)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be multipart/form-data, as in curl -F photo=@face.jpg",
        )


async def read_files(request: Request, max_upload_mb: int, field_names: Sequence[str]) -> dict[str, bytes]:
    """Return the uploaded files by field name. Raises `HTTPException` with 400, 408, 413 or 422."""
    # The whole body is read first, so that a client that is still sending receives a 400 or 422 response.
    chunks: deque[bytes] = deque()
    await _read_body(request, max_upload_mb, chunks.append)
    parser = FileFormParser(request.headers["content-type"], field_names)
    while chunks:
        parser.write_chunk(chunks.popleft())
        await asyncio.sleep(0)  # yields to other requests
    return parser.get_files()


async def discard_body(request: Request, max_upload_mb: int) -> None:
    """Read a rejected body if the connection will close, since unread data would reset it."""
    if request.headers.get("connection", "").lower() == "close" and "expect" not in request.headers:
        await _read_body(request, max_upload_mb, lambda _: None)


async def _read_body(request: Request, max_upload_mb: int, on_chunk: Callable[[bytes], None]) -> None:
    byte_count = 0  # a chunked request has no Content-Length
    try:
        async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                byte_count += len(chunk)
                _check_size(byte_count, max_upload_mb)
                on_chunk(chunk)
    except TimeoutError as error:
        message = f"the upload took more than {UPLOAD_TIMEOUT_SECONDS} seconds"
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from error


def _check_size(byte_count: int, max_upload_mb: int) -> None:
    if byte_count > max_upload_mb * MEGABYTE:
        raise HTTPException(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"the request, with all its files, is larger than the limit of {max_upload_mb} MB",
        )
