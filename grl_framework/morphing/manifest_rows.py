"""Builds the rows of a morph set's manifest, which also determine its file names."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from grl_framework.data.audit.source_digests import (
    SOURCE_DIGEST_COLUMN,
    format_source_digest,
    get_source_digest,
)
from grl_framework.faces.decoding.decoder import read_jpeg_settings
from grl_framework.fileio.paths import sanitise_file_name
from grl_framework.plugin import Sample
from grl_framework.progress import Progress


def build_bona_fide_rows(
    samples: Sequence[Sample], digests: Sequence[bytes], identity_indices: Sequence[int], progress: Progress
) -> list[dict[str, str]]:
    """Return one row per sample. Subject IDs with the same identity index get the same group."""
    groups = _assign_groups(samples, identity_indices, progress)
    source_root = os.path.commonpath([sample.path.absolute().parent for sample in samples])
    rows = []
    for index, sample in enumerate(samples):
        suffix = ".jpg" if read_jpeg_settings(sample.path) else ".png"
        row = {
            "path": f"bona_fide/{index:05}-{sanitise_file_name(sample.path.stem)}{suffix}",
            "label": "bona_fide",
            "attack": "",
            "subject": sample.subject,
            "subject2": "",
            "group": sample.group or groups.get(identity_indices[index], ""),
            **dict.fromkeys(["parent", "parent2", "alpha"], ""),
            "source": sample.path.absolute().relative_to(source_root).as_posix(),
            SOURCE_DIGEST_COLUMN: format_source_digest(get_source_digest(sample) or digests[index]),
        }
        rows.append(row | {name: cell for name, cell in sample.extras if name not in row})
    return rows


def build_morph_row(
    first: Mapping[str, str], second: Mapping[str, str], morpher_name: str, alpha: float
) -> dict[str, str]:
    """Return the row of a morph from its parents' rows. Extra columns are those of `first`."""
    first_path, second_path = Path(first["path"]), Path(second["path"])
    file_name = f"{first_path.stem}+{second_path.stem}{first_path.suffix}"
    return {
        **first,
        "path": f"morph/{sanitise_file_name(morpher_name)}/{file_name}",
        "label": "morph",
        "attack": morpher_name,
        "subject2": second["subject"],
        "group": "",  # a group would force both parents into one split
        "parent": first["path"],
        "parent2": second["path"],
        "alpha": f"{alpha:g}",
        "source": "",
        SOURCE_DIGEST_COLUMN: "",
    }


def _assign_groups(
    samples: Sequence[Sample], identity_indices: Sequence[int], progress: Progress
) -> dict[int, str]:
    """Return a group name for each identity index that has several subject IDs."""
    samples_by_identity = defaultdict(list)
    for identity, sample in zip(identity_indices, samples, strict=True):
        samples_by_identity[identity].append(sample)
    groups, example = {}, ""
    for identity, members in samples_by_identity.items():
        subject_ids = sorted({sample.subject for sample in members})
        if len(subject_ids) > 1:
            groups[identity] = max(sample.group for sample in members) or subject_ids[0]
            example = example or " and ".join(subject_ids[:2])
    if groups:
        progress.log_info(
            f"{len(groups)} subjects seem to have several IDs, such as {example}; each gets one group. "
            "To assign subject IDs, use --option identity=folder, --option pattern=REGEX or a manifest."
        )
    return groups
