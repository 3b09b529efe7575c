"""The images inside ISO/IEC 19794-5 face records and a passport chip's data group 2."""

import re
from collections.abc import Iterator

from grl_framework.faces.status import Status, UnusablePhotoError

# A record, or tag 75 (DG2) with its length around tag 7F61 (the biometric templates).
RECORD_SIGNATURE = re.compile(rb"FAC\0\d{3}\0|\x75(\x82..|\x83...|\x84....)\x7f\x61", re.DOTALL)
IMAGE_SIGNATURE = re.compile(rb"\xff\xd8\xff|\0\0\0\x0cjP  |\xff\x4f\xff\x51|\x89PNG")
_RECORD_MAGIC = b"FAC\0"
_HEADER_BYTES = {b"010": 14, b"020": 14, b"030": 17}  # by version
_MAX_ELEMENTS = 10_000


def extract_images(content: bytes) -> Iterator[memoryview]:
    """Yield every encoded face image, in order. Raises `ValueError` for a corrupt structure."""
    content_view = memoryview(content)
    for value in [content_view] if content.startswith(_RECORD_MAGIC) else _iterate_ber_values(content_view):
        if value[:4] == _RECORD_MAGIC:
            yield from _extract_record_images(value)
        elif IMAGE_SIGNATURE.match(value):  # ISO/IEC 39794-5 nests BER tags down to the image
            yield value


def _extract_record_images(record: memoryview) -> Iterator[memoryview]:
    version = bytes(record[4:7])
    if version not in _HEADER_BYTES:
        raise UnusablePhotoError(Status.UNSUPPORTED, "face_record")
    remainder = record[_HEADER_BYTES[version] :]
    for _ in range(int.from_bytes(record[12:14])):
        length = int.from_bytes(remainder[:4])
        if not 4 < length <= len(remainder):
            raise ValueError("the record is truncated")
        # The fields before the image differ by version and in number, and none is needed.
        start = IMAGE_SIGNATURE.search(remainder[:length], 4)
        if start is None:
            raise UnusablePhotoError(Status.UNSUPPORTED, "face_record")
        yield remainder[start.start() : length]
        remainder = remainder[length:]


def _iterate_ber_values(group: memoryview) -> Iterator[memoryview]:
    """Yield the primitive values of a BER structure, ignoring the chip's padding after it."""
    position, end = 0, len(group)
    for element_index in range(_MAX_ELEMENTS):
        if position >= end:
            return
        is_constructed, start, stop = _parse_ber_element(group, position)
        if stop > end:
            raise ValueError("the data group is truncated")
        if element_index == 0:
            end = stop
        if is_constructed and group[start : start + 4] != _RECORD_MAGIC:
            position = start
        else:
            yield group[start:stop]
            position = stop
    raise ValueError(f"the data group has more than {_MAX_ELEMENTS} elements")


def _parse_ber_element(group: memoryview, position: int) -> tuple[bool, int, int]:
    """Return whether the element is constructed, and the start and stop offsets of its value."""
    tag = group[position]
    if tag & 0x1F == 0x1F:  # a multi-byte tag ends at the first byte below 0x80
        position += 1
        while group[position] & 0x80:
            position += 1
    length, start = group[position + 1], position + 2
    if length & 0x80:
        length_bytes = length & 0x7F
        length, start = int.from_bytes(group[start : start + length_bytes]), start + length_bytes
    return bool(tag & 0x20), start, start + length
