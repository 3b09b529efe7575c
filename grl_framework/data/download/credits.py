"""Finds the credits and terms of photos on disk, for the model card."""

from collections.abc import Iterable
from pathlib import Path

from grl_framework.data.download.catalogue import CREDITS_FILE, PHOTO_SETS, Credit
from grl_framework.fileio.reading import read_text

# By directory. The last three cannot be fetched.
_CREDITS_BY_DIRECTORY = {photo_set.directory: photo_set.credits for photo_set in PHOTO_SETS.values()} | {
    "FRLL-Morphs/facelab_london/morph_*": Credit(
        "FRLL-Morphs, Sarkar, Korshunov, Colbois & Marcel 2020",
        "the morphs are reported as CC BY-SA 4.0, which is unconfirmed",
        "https://zenodo.org/records/4415159",
    ),
    "Congress-Morphs": Credit(
        "Official portraits of members of the US Congress, and the grl project's morphs of them",
        "the portraits are works of the US government",
        "not published",
    ),
    "World-Morphs/*": Credit(
        "Portraits of legislators of Brazil, Nigeria and Thailand, and the grl project's morphs of them",
        "those of the sets brazil, nigeria and thailand",
        "not published",
    ),
}


def find_credits(photos: Iterable[Path]) -> list[Credit]:
    """Return the distinct credits, from a CREDITS.txt or a known set up to two directories above a photo."""
    distinct_credits: dict[Credit, None] = {}
    for directory in dict.fromkeys(photo.parent for photo in photos):
        for ancestor in (directory.absolute(), *directory.absolute().parents)[:3]:
            if credit := _read_directory_credit(ancestor):
                distinct_credits[credit] = None
                break
    return list(distinct_credits)


def _read_directory_credit(directory: Path) -> Credit | None:
    if not (directory / CREDITS_FILE).is_file():
        return next(
            (credit for pattern, credit in _CREDITS_BY_DIRECTORY.items() if directory.match(pattern)), None
        )
    fields: dict[str, list[str]] = {"credit": [], "terms": [], "source": []}
    for line in read_text(directory / CREDITS_FILE, limit_mb=1).splitlines():
        key, _, value = line.partition(":")
        key, value = (key.lower(), value) if key.lower() in fields else ("credit", line)
        fields[key] += value.split()
    return Credit(**{key: " ".join(words) for key, words in fields.items()})
