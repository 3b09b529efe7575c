"""Renders the images on a PDF page as a viewer shows them, at their native resolution."""

import math
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
import pypdfium2
from PIL import Image
from pypdfium2 import raw

from grl_framework.faces.decoding.limits import MAX_PIXELS, MAX_SIDE_LENGTH, check_image_size
from grl_framework.faces.status import Status, UnusablePhotoError

_DEFAULT_DENSITY = 150 / 72  # pixels per point, for a page without images
_PIXEL_TOLERANCE = 0.05  # pixels
_MIN_PORTRAIT_PIXELS, _MIN_PORTRAIT_POINTS = 100, 56  # along both axes; 56 pt is 20 mm
_CLUSTER_MASK_SIZE = 256  # images less than one cell of this grid apart form one cluster
_MAX_CLUSTER_COUNT = 16  # every cluster costs one rendering of the page
_TILE_GAP = 32  # pixels

_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pdfium_lock.acquire, after_in_parent=_pdfium_lock.release, after_in_child=_pdfium_lock.release
    )


class _Span(NamedTuple):
    """An interval along one axis of the page."""

    start: float  # in points
    stop: float
    pixel_count: int

    @property
    def length(self) -> float:
        return self.stop - self.start

    @property
    def density(self) -> float:
        return self.pixel_count / self.length


class _Area(NamedTuple):
    x: _Span
    y: _Span


def count_pages(file: BinaryIO) -> int:
    """Return the number of pages. Raises `UnusablePhotoError` for a corrupt or encrypted file."""
    with _open_document(file) as document:
        return len(document)


def render_page(file: BinaryIO, page_index: int) -> Image.Image:
    """Render every cluster of adjacent images on its own pixel grid, and tile them left to right.

    A high-resolution logo therefore neither resamples a photo elsewhere on the page nor inflates the result.
    """
    with _open_document(file) as document:
        # A photo pasted into a form is an annotation; flattening makes it a page object.
        with closing(document[page_index]) as page:
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page = document[page_index]
        areas = _list_render_areas(page)
        sizes = [(area.x.pixel_count, area.y.pixel_count) for area in areas]
        if page.get_rotation() % 180:
            sizes = [(height, width) for width, height in sizes]
        width, height = _compute_sheet_size(sizes)
        scale = min(1, math.sqrt(MAX_PIXELS / (width * height)), MAX_SIDE_LENGTH / max(width, height))
        sizes = [(max(1, int(width * scale)), max(1, int(height * scale))) for width, height in sizes]
        if len(areas) == 1:
            return _render_area(page, areas[0], sizes[0])
        gap = int(_TILE_GAP * scale)
        sheet, left = Image.new("RGB", _compute_sheet_size(sizes, gap), "white"), 0
        for area, size in zip(areas, sizes, strict=True):
            sheet.paste(_render_area(page, area, size), (left, 0))
            left += size[0] + gap
        return sheet


@contextmanager
def _open_document(file: BinaryIO) -> Iterator[pypdfium2.PdfDocument]:
    with _pdfium_lock:
        try:
            with closing(pypdfium2.PdfDocument(file)) as document:
                yield document
        except pypdfium2.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise UnusablePhotoError(Status.UNSUPPORTED, "encrypted_PDF") from error
            raise UnusablePhotoError(Status.TRUNCATED) from error


def _compute_sheet_size(sizes: list[tuple[int, int]], gap: int = _TILE_GAP) -> tuple[int, int]:
    widths, heights = zip(*sizes, strict=True)
    return sum(widths) + gap * (len(sizes) - 1), max(heights)


def _render_area(page: pypdfium2.PdfPage, area: _Area, size: tuple[int, int]) -> Image.Image:
    box = area.x.start, area.y.start, area.x.stop, area.y.stop
    page.set_mediabox(*box)
    page.set_cropbox(*box)
    with closing(pypdfium2.PdfBitmap.new_native(*size, raw.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
        raw.FPDF_RenderPageBitmap(bitmap, page, 0, 0, *size, 0, raw.FPDF_ANNOT)
        image: Image.Image = bitmap.to_pil()
        return image


def _list_render_areas(page: pypdfium2.PdfPage) -> list[_Area]:
    """Return one area per cluster of visible images, largest first; the whole page if it has no image."""
    left, bottom, right, top = page.get_bbox()
    page_area = _Area(
        _Span(left, right, math.ceil((right - left) * _DEFAULT_DENSITY)),
        _Span(bottom, top, math.ceil((top - bottom) * _DEFAULT_DENSITY)),
    )
    image_areas = [
        area
        for area in map(_get_image_area, page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
        if all(map(_has_overlap, area, page_area))
    ] or [page_area]
    clusters = _cluster_areas(image_areas, page_area)
    if len(clusters) > _MAX_CLUSTER_COUNT:
        clusters = [image_areas]
    areas = [_compute_render_area(cluster, page_area) for cluster in clusters]
    return sorted(areas, key=lambda area: -area.x.length * area.y.length)


def _has_overlap(first: _Span, second: _Span) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


def _cluster_areas(areas: list[_Area], page_area: _Area) -> list[list[_Area]]:
    """Group the areas that overlap or touch, such as the strips or layers of one scan."""

    def get_cells(span: _Span, page_span: _Span) -> slice:
        scale = (_CLUSTER_MASK_SIZE - 1) / page_span.length
        start, stop = (max(0, int((edge - page_span.start) * scale)) for edge in (span.start, span.stop))
        return slice(start, stop + 1)

    regions = [tuple(map(get_cells, area, page_area)) for area in areas]
    mask = np.zeros((_CLUSTER_MASK_SIZE, _CLUSTER_MASK_SIZE), np.uint8)
    for region in regions:
        mask[region] = 1
    _, labels = cv2.connectedComponents(mask)
    clusters = defaultdict(list)
    for area, region in zip(areas, regions, strict=True):
        clusters[int(labels[region][0, 0])].append(area)
    return list(clusters.values())


def _compute_render_area(cluster: list[_Area], page_area: _Area) -> _Area:
    """Return the cluster's bounding box, on the pixel grid of its densest image that can be a portrait."""
    grid_area = max(
        cluster,
        key=lambda area: (
            min(span.pixel_count for span in area) >= _MIN_PORTRAIT_PIXELS,
            min(span.length for span in area) >= _MIN_PORTRAIT_POINTS,
            area.x.density,
        ),
    )
    densities = [span.density for span in grid_area]
    if not math.isclose(*densities, rel_tol=0.02):  # non-square pixels
        densities = [min(densities)] * 2
    x_span, y_span = (
        _snap_to_pixel_grid(
            grid_area[axis],
            densities[axis],
            max(page_area[axis].start, min(area[axis].start for area in cluster)),
            min(page_area[axis].stop, max(area[axis].stop for area in cluster)),
        )
        for axis in (0, 1)
    )
    return _Area(x_span, y_span)


def _get_image_area(image: pypdfium2.PdfImage) -> _Area:
    width, height = image.get_px_size()
    check_image_size(width, height)
    matrix, container = image.get_matrix(), image.container
    while container is not None:
        matrix, container = matrix.multiply(container.get_matrix()), container.container
    if abs(matrix.b) > abs(matrix.a):  # rotated by 90 or 270 degrees
        width, height = height, width
    left, bottom, right, top = matrix.on_rect(0, 0, 1, 1)
    return _Area(_Span(left, right, width), _Span(bottom, top, height))


def _snap_to_pixel_grid(grid: _Span, density: float, start: float, stop: float) -> _Span:
    """Widen [start, stop] to whole pixels of `grid`, because resampling would blur morphing artefacts."""
    first_pixel = math.floor((start - grid.start) * density + _PIXEL_TOLERANCE)
    stop_pixel = max(first_pixel + 1, math.ceil((stop - grid.start) * density - _PIXEL_TOLERANCE))
    # PDFium rounds an image's edges outwards, so they must lie just inside their pixels.
    step = grid.length / max(grid.length * density - 2 * _PIXEL_TOLERANCE, _PIXEL_TOLERANCE)
    return _Span(
        grid.start + (first_pixel - _PIXEL_TOLERANCE) * step,
        grid.start + (stop_pixel - _PIXEL_TOLERANCE) * step,
        stop_pixel - first_pixel,
    )
