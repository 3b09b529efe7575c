"""Generates a morph set: bona fide photos, their morphs by each morpher, and a manifest."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from attrs import evolve, frozen

from grl_framework.concurrency import map_in_threads
from grl_framework.errors import GrlError
from grl_framework.faces.recognition import get_match_threshold
from grl_framework.fileio.csv_header import normalise_identifier
from grl_framework.fileio.hashing import compute_file_digest
from grl_framework.morphing.manifest_rows import build_bona_fide_rows, build_morph_row
from grl_framework.morphing.parent_pairs import ParentPairSampler
from grl_framework.morphing.set_directory import MorphSetDirectory
from grl_framework.morphing.set_images import ImageWriter, MorphTask, ThreadSafeMorpher
from grl_framework.morphing.source_faces import FaceExtractor
from grl_framework.plugin import Label, Sample
from grl_framework.plugin.interfaces import Morpher, Recogniser
from grl_framework.progress import Progress
from grl_framework.recipe.parser import to_tables


@frozen(kw_only=True)
class MorphSetConfig:
    """The options of `grl data morph`."""

    count: int | None = None  # per morpher; None means one per usable photo
    use_nearest_neighbours: bool = True
    alpha: float = 0.5
    seed: int = 0
    allow_matches: bool = False


@frozen
class MorphSetSummary:
    """The size of a finished set."""

    manifest_path: Path
    bona_fide_count: int
    morph_count: int
    existing_count: int  # morphs that an earlier invocation wrote


def generate_morph_set(
    samples: Sequence[Sample],
    directory: MorphSetDirectory,
    morphers: Mapping[str, tuple[Morpher, Any]],
    recogniser: Recogniser,
    extractor: FaceExtractor,
    config: MorphSetConfig,
    progress: Progress,
) -> MorphSetSummary:
    """Write or resume the set of the bona fide `samples`. `morphers` maps names to (morpher, options)."""
    threshold = 0.0 if config.allow_matches else get_match_threshold(recogniser)
    settings: dict[str, Any] = {
        "recogniser": [recogniser.identity, threshold],
        "pairs": "look-alike" if config.use_nearest_neighbours else "random",
        "alpha": config.alpha,
        "seed": config.seed,
        "morphers": {name: to_tables(options) for name, (_, options) in morphers.items()},
    }
    default_options = {name: _get_default_options(options) for name, (_, options) in morphers.items()}
    directory.check_settings(settings, default_options)  # fails before the faces are extracted

    faces = extractor.extract_source_faces(_select_bona_fide_samples(samples), recogniser, progress)
    usable_samples = [face.sample for face in faces]
    subject_ids = [sample.subject for sample in usable_samples]
    if (subject_count := len(set(subject_ids))) < 2:
        raise GrlError(f"morphs need usable bona fide photos of at least 2 subjects, not {subject_count}")
    sampler = ParentPairSampler(np.stack([face.embedding for face in faces]), subject_ids, threshold)
    parent_pairs = _choose_parent_pairs(sampler, config)
    digests = list(map_in_threads(compute_file_digest, [sample.path for sample in usable_samples]))
    settings |= {
        "photos": hashlib.sha256(b"".join(digests)).hexdigest(),
        "people": hashlib.sha256(ascii(subject_ids).encode()).hexdigest(),
        "count": len(parent_pairs),
    }
    directory.check_settings(settings, default_options)
    directory.start_set(settings)

    bona_fide_rows = build_bona_fide_rows(usable_samples, digests, sampler.identity_indices, progress)
    morph_rows, tasks = [], []
    for name in morphers:
        for first, second in sorted(parent_pairs):
            row = build_morph_row(bona_fide_rows[first], bona_fide_rows[second], name, config.alpha)
            morph_rows.append(row)
            if not directory.has_image(row["path"]):
                tasks.append(MorphTask(first, second, name, row["path"]))
    ImageWriter(
        directory=directory,
        faces=faces,
        bona_fide_paths=[row["path"] for row in bona_fide_rows],
        morphers={name: ThreadSafeMorpher(morpher) for name, (morpher, _) in morphers.items()},
        alpha=config.alpha,
        seed=config.seed,
    ).write_images(tasks, progress)
    return MorphSetSummary(
        manifest_path=directory.write_manifest([*bona_fide_rows, *morph_rows]),
        bona_fide_count=len(bona_fide_rows),
        morph_count=len(morph_rows),
        existing_count=len(morph_rows) - len(tasks),
    )


def _get_default_options(options: Any) -> Any:
    defaults = {field.name: field.default for field in attrs.fields(type(options))}
    return to_tables(
        {
            name: value
            for name, value in defaults.items()
            if value is not attrs.NOTHING and not isinstance(value, attrs.Factory)  # type: ignore[arg-type]
        }
    )


def _select_bona_fide_samples(samples: Sequence[Sample]) -> list[Sample]:
    """A photo without a subject ID gets one from its path."""
    return [
        evolve(
            sample,
            subject=normalise_identifier(sample.subject) or "/".join(sample.path.absolute().parts[-3:]),
        )
        for sample in samples
        if sample.label == Label.BONA_FIDE
    ]


def _choose_parent_pairs(sampler: ParentPairSampler, config: MorphSetConfig) -> list[tuple[int, int]]:
    candidates = sampler.iterate_parent_pairs(
        config.use_nearest_neighbours, np.random.default_rng(config.seed)
    )
    parent_pairs = list(islice(candidates, config.count or len(sampler.identity_indices)))
    if not parent_pairs:
        raise GrlError(
            "the recogniser matches all these photos to one subject, so there is no pair to morph; "
            "if they are different subjects, such as twins, pass --allow-matches"
        )
    if config.count and len(parent_pairs) < config.count:
        raise GrlError(f"--count {config.count}: these photos give only {len(parent_pairs)} pairs")
    return parent_pairs
