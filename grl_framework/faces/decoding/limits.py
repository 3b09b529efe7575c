"""Size limits for decoding."""

from grl_framework.faces.status import Status, UnusablePhotoError

MAX_PIXELS = 80_000_000
MAX_SIDE_LENGTH = 32_000  # OpenCV's warpAffine limit; every row also has a fixed memory cost
MAX_PAGES = 100
MAX_BYTES = 2**30  # for a file that must be read into memory


def check_image_size(width: int, height: int) -> None:
    """Raise `UnusablePhotoError` if an image of this size in pixels is empty or too large."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_LENGTH:
        raise UnusablePhotoError(Status.TOO_LARGE)
    if width * height == 0:
        raise UnusablePhotoError(Status.EMPTY)
