"""Compares morphs with probes: photos of their contributors other than a parent photo or a copy of one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from attrs import frozen

from grl_framework.errors import GrlError
from grl_framework.evaluation.attack_potential.metrics import (
    ProbeScores,
    RecogniserOperatingPoint,
    RecogniserScores,
)
from grl_framework.faces.cache import FaceCache
from grl_framework.faces.duplicates import FaceDetail, extract_face_detail, is_duplicate_face
from grl_framework.faces.embedding_cache import EmbeddingCache
from grl_framework.faces.recognition import compute_distance_matrix, get_match_threshold, measure_threshold
from grl_framework.fileio.text import casefold_text
from grl_framework.metrics.roc import Array
from grl_framework.plugin import Label, Sample
from grl_framework.plugin.attack_names import UNNAMED_ATTACK
from grl_framework.plugin.interfaces import Embedding, Recogniser
from grl_framework.progress import Progress, map_with_progress

DEFAULT_FALSE_MATCH_RATE = 0.001
_DUPLICATE_CANDIDATE_COUNT = 3
_NO_PROBE_REASON = "have a contributor with no photo besides the parent"
_PROBE_ADVICE = "A probe is a second bona fide photo with the contributor's subject ID."


class NoProbesError(GrlError):
    """No morph can be compared with both of its contributors."""


@frozen(eq=False)
class _EmbeddedPhoto:
    path: Path
    embeddings: Sequence[Embedding]  # per recogniser
    detail: FaceDetail | None  # None for a morph


@frozen(eq=False)
class _DuplicateGroup:
    """All copies of one photo of a subject."""

    copies: list[_EmbeddedPhoto]
    is_probe: bool


@frozen(eq=False)
class _Attempt:
    """One morph against the probes of one contributor."""

    distances: Array  # (recogniser, probe)
    is_parent_inferred: bool


def compare_with_probes(
    samples: Sequence[Sample],
    probes: Sequence[Sample] | None,
    recognisers: Mapping[str, Recogniser],
    false_match_rate: float,
    cache: FaceCache,
    progress: Progress,
) -> ProbeScores:
    """Return the embedding distances from the morphs in `samples` to their contributors' probes.

    If `probes` is None, the bona fide photos in `samples` are the probes. Match thresholds are those at
    `false_match_rate`. Raises `NoProbesError` if no morph has a probe of both contributors.
    """
    candidate_morphs = select_morphs_with_probes(samples, probes)
    for recogniser in recognisers.values():
        if recogniser.thresholds:
            get_match_threshold(recogniser, false_match_rate)  # raises before any photo is embedded
    sample_paths = {sample.path for sample in samples}
    probe_paths = sample_paths if probes is None else {sample.path for sample in probes}
    bona_fide = [sample for sample in [*(probes or ()), *samples] if not sample.label and sample.subject]
    photos = _embed_samples([*bona_fide, *candidate_morphs], list(recognisers.values()), cache, progress)
    photos_by_subject: defaultdict[str, dict[Path, _EmbeddedPhoto]] = defaultdict(dict)
    for sample in bona_fide:
        if photo := photos.get(sample.path):
            photos_by_subject[sample.subject][sample.path] = photo
    groups_by_subject = {
        subject_id: _group_duplicates(list(subject_photos.values()), probe_paths)
        for subject_id, subject_photos in photos_by_subject.items()
    }

    morph_attempts, warnings = _score_morphs(samples, candidate_morphs, photos, groups_by_subject)
    if unusable_count := len({sample.path for sample in bona_fide} - photos.keys()):
        warnings.append(f"Left out: {unusable_count} bona fide photos with no usable face.")
    if copy_count := sum(len(group.copies) - 1 for groups in groups_by_subject.values() for group in groups):
        warnings.append(f"{copy_count} bona fide photos are copies of another, and count as that one.")
    distances = [attempt.distances for _, attempts in morph_attempts for attempt in attempts]
    attempt_indices = np.repeat(np.arange(len(distances)), [matrix.shape[1] for matrix in distances])
    recogniser_scores = {}
    for index, (name, recogniser) in enumerate(recognisers.items()):
        point = _compute_operating_point(recogniser, index, groups_by_subject, false_match_rate)
        scores = np.concatenate([matrix[index] for matrix in distances])
        recogniser_scores[name] = RecogniserScores(point, scores, attempt_indices)
        if not recogniser.thresholds:
            warnings.append(f"{name} has no preset threshold, so it was set on these bona fide photos.")
    return ProbeScores(
        morphs=[str(morph.path) for morph, _ in morph_attempts],
        attacks=[morph.attack or UNNAMED_ATTACK for morph, _ in morph_attempts],
        morph_indices=np.arange(len(distances)) // 2,
        contributors=[subject_id for morph, _ in morph_attempts for subject_id in morph.subject_ids],
        recognisers=recogniser_scores,
        warnings=warnings,
    )


def select_morphs_with_probes(samples: Sequence[Sample], probes: Sequence[Sample] | None) -> list[Sample]:
    """Return the morphs whose subject IDs allow probes, without opening a photo, or raise `NoProbesError`."""
    morphs = [sample for sample in samples if sample.label == Label.MORPH]
    if not morphs:
        raise NoProbesError("there are no morphs; expected a morph set, a known layout or a manifest")
    morphs = [morph for morph in morphs if len(morph.subject_ids) == 2]
    if not morphs:
        raise NoProbesError(
            "the morphs do not name both contributors; list them in a manifest's subject and subject2"
        )
    photo_counts = Counter(
        sample.subject for sample in (samples if probes is None else probes) if not sample.label
    )
    required_count = 2 if probes is None else 1  # one photo in `samples` is the parent
    if selected := [
        morph for morph in morphs if min(map(photo_counts.__getitem__, morph.subject_ids)) >= required_count
    ]:
        return selected
    subject_id = min(morphs[0].subject_ids, key=photo_counts.__getitem__)
    raise NoProbesError(
        f"no morph has a probe of both contributors; {subject_id!r}, for one, has none. {_PROBE_ADVICE}"
    )


def _score_morphs(
    samples: Sequence[Sample],
    candidate_morphs: Sequence[Sample],
    photos: Mapping[Path, _EmbeddedPhoto],
    groups_by_subject: Mapping[str, Sequence[_DuplicateGroup]],
) -> tuple[list[tuple[Sample, list[_Attempt]]], list[str]]:
    """Return each morph that has probes with its two attempts, and warnings about the others."""
    sample_paths = {sample.path for sample in samples}
    candidate_paths = {morph.path for morph in candidate_morphs}
    exclusion_counts: Counter[str] = Counter()
    morph_attempts = []
    for morph in (sample for sample in samples if sample.label == Label.MORPH):
        if len(set(morph.subject_ids)) < 2:
            exclusion_counts["do not name two contributors"] += 1
        elif morph.path not in candidate_paths or not groups_by_subject.keys() >= set(morph.subject_ids):
            exclusion_counts[_NO_PROBE_REASON] += 1
        elif morph.path not in photos:
            exclusion_counts["have no usable face"] += 1
        else:
            attempts = [
                _score_attempt(photos[morph.path], groups_by_subject[subject_id], parent_name, sample_paths)
                for subject_id, parent_name in zip(morph.subject_ids, _get_parent_names(morph), strict=True)
            ]
            if all(attempt.distances.size for attempt in attempts):
                morph_attempts.append((morph, attempts))
            else:
                exclusion_counts[_NO_PROBE_REASON] += 1
    warnings = [f"Left out: {count} morphs that {reason}." for reason, count in exclusion_counts.items()]
    if not morph_attempts:
        raise NoProbesError(
            " ".join(["no morph can be compared with both contributors.", *warnings, _PROBE_ADVICE])
        )
    inferred_count = sum(
        any(attempt.is_parent_inferred for attempt in attempts) for _, attempts in morph_attempts
    )
    if inferred_count:
        warnings.append(
            f"{inferred_count} morphs do not name their parent photos, so each contributor's closest photo "
            "was excluded as the parent. This can only understate the attack potential; add the columns "
            "parent and parent2 to avoid it."
        )
    return morph_attempts, warnings


def _embed_samples(
    samples: Sequence[Sample], recognisers: Sequence[Recogniser], cache: FaceCache, progress: Progress
) -> dict[Path, _EmbeddedPhoto]:
    """Return the usable photos by path."""

    def embed_sample(sample: Sample) -> _EmbeddedPhoto | None:
        face = cache.prepare_face(sample)
        if not face.is_usable:
            return None
        embeddings = [EmbeddingCache(recogniser, cache).embed_face(face) for recogniser in recognisers]
        detail = None if sample.label else extract_face_detail(face.load_face().image, cache.faces)
        return _EmbeddedPhoto(sample.path, embeddings, detail)

    distinct_samples = list({sample.path: sample for sample in samples}.values())
    photos = map_with_progress(progress, "Recognising", embed_sample, distinct_samples)
    return {photo.path: photo for photo in photos if photo}


def _group_duplicates(photos: Sequence[_EmbeddedPhoto], probe_paths: set[Path]) -> list[_DuplicateGroup]:
    """`photos` must list probes first, because a group is a probe if its first copy is."""
    groups: list[_DuplicateGroup] = []
    for photo in photos:
        for index in _compute_distances(photo, groups)[0].argsort()[:_DUPLICATE_CANDIDATE_COUNT]:
            detail = groups[index].copies[0].detail
            if detail is not None and photo.detail is not None and is_duplicate_face(detail, photo.detail):
                groups[index].copies.append(photo)
                break
        else:
            groups.append(_DuplicateGroup([photo], photo.path in probe_paths))
    return groups


def _compute_distances(photo: _EmbeddedPhoto, groups: Sequence[_DuplicateGroup]) -> Array:
    """Return the distances to each group's first copy, shaped (recogniser, group)."""
    rows = []
    for index, embedding in enumerate(photo.embeddings):
        others = np.reshape([group.copies[0].embeddings[index] for group in groups], (-1, len(embedding)))
        rows.append(np.linalg.norm(others - embedding, axis=1))
    return np.array(rows, np.float64)


def _get_parent_names(morph: Sample) -> list[str]:
    cells = {casefold_text(column).strip(): cell for column, cell in morph.extras}
    return [cells.get("parent") or cells.get("parent1", ""), cells.get("parent2", "")]


def _score_attempt(
    morph: _EmbeddedPhoto, groups: Sequence[_DuplicateGroup], parent_name: str, sample_paths: set[Path]
) -> _Attempt:
    """If no photo matches `parent_name` and the parent must be among the probes, exclude the closest one."""
    parents = [
        group for group in groups if any(_is_path_named(copy.path, parent_name) for copy in group.copies)
    ]
    distances = _compute_distances(
        morph, [group for group in groups if group.is_probe and group not in parents]
    )
    sample_groups = [group for group in groups if any(copy.path in sample_paths for copy in group.copies)]
    if not parents and sample_groups and all(group.is_probe for group in sample_groups):
        return _Attempt(np.sort(distances, axis=1)[:, 1:], is_parent_inferred=True)
    return _Attempt(distances, is_parent_inferred=False)


def _is_path_named(path: Path, name: str) -> bool:
    """Return whether `name` is the end of `path`, or its file name up to a dot or an underscore."""
    parts = tuple(part for part in PurePosixPath(name.replace("\\", "/")).parts if part != "..")
    return bool(parts) and (
        path.parts[-len(parts) :] == parts or path.name.startswith((f"{name}.", f"{name}_"))
    )


def _compute_operating_point(
    recogniser: Recogniser,
    recogniser_index: int,
    groups_by_subject: Mapping[str, Sequence[_DuplicateGroup]],
    false_match_rate: float,
) -> RecogniserOperatingPoint:
    subject_embeddings = [
        np.stack([group.copies[0].embeddings[recogniser_index] for group in groups])
        for groups in groups_by_subject.values()
    ]
    if recogniser.thresholds:
        threshold = get_match_threshold(recogniser, false_match_rate)
    else:
        subject_ids = [subject_id for subject_id, groups in groups_by_subject.items() for _ in groups]
        threshold = measure_threshold(np.concatenate(subject_embeddings), subject_ids, false_match_rate)
    mated_distances = np.concatenate(
        [
            compute_distance_matrix(embeddings, embeddings)[np.triu_indices(len(embeddings), 1)]
            for embeddings in subject_embeddings
        ]
    )
    return RecogniserOperatingPoint(
        threshold=threshold,
        false_match_rate=false_match_rate,
        fnmr=float(np.mean(mated_distances >= threshold)) if len(mated_distances) else None,
        mated_pairs=len(mated_distances),
    )
