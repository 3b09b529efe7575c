"""Serves the examiner's page from the directory `page`."""

from http import HTTPStatus
from pathlib import Path

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    # The page handles face images, so it may not contact another origin.
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",  # a browser must not mix the modules of two releases
}


def create_page_router() -> APIRouter:
    """Return the routes / and /page/NAME."""
    router = APIRouter(include_in_schema=False)
    paths = {
        path.relative_to(_PAGE_DIRECTORY).as_posix(): path
        for path in _PAGE_DIRECTORY.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }

    @router.get("/page/{name:path}")
    def get_page_file(name: str) -> Response:
        if name not in paths:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        return Response(
            paths[name].read_bytes(), media_type=_MEDIA_TYPES[paths[name].suffix], headers=_HEADERS
        )

    @router.get("/")
    def get_index() -> Response:
        return get_page_file("index.html")

    return router
