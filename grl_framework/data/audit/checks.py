"""Checks for leaks across a split, and for file properties that predict the label."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path

from attrs import frozen

from grl_framework.data.audit.face_matches import FaceIndex, FaceMatch
from grl_framework.data.audit.fingerprints import Fingerprint, Fingerprints, find_duplicate_photos
from grl_framework.data.splits import (
    GENERATED_ATTACK,
    DataSplit,
    IdentityGroups,
    flatten_samples,
    is_identified,
    list_unidentified_samples,
)
from grl_framework.metrics.roc import compute_auc
from grl_framework.plugin import Label, Sample

SHORTCUT_AUC_THRESHOLD = 0.8
_MIN_SHORTCUT_SAMPLES = 10  # per class; smaller classes separate by chance
_MAX_EXAMPLE_COUNT = 5
_FILE_PROPERTIES: dict[str, Callable[[Fingerprint], float]] = {
    "resolution": lambda fingerprint: fingerprint.pixel_count,
    "file size": lambda fingerprint: fingerprint.file_size,
    "JPEG quality": lambda fingerprint: fingerprint.jpeg_step,
}
_TEST_SHORTCUT_ADVICE = (
    "Error rates on this set may be optimistic; the matched condition removes the difference."
)
_TRAINING_SHORTCUT_ADVICE = "A detector may learn that instead of morphing; encode both classes identically."


class CheckStatus(StrEnum):
    PASSED = "passed"
    NOT_CHECKED = "not checked"
    DROPPED = "dropped"
    WARNING = "warning"
    FAILED = "failed"  # stops a run


@frozen
class CheckResult:
    """The outcome of one check. Its string form is one line of the audit."""

    name: str
    status: CheckStatus
    detail: str

    def __str__(self) -> str:
        return f"{self.name}: {self.status}. {self.detail}"


def audit_split(
    split: DataSplit,
    fingerprints: Fingerprints,
    style_paths: Iterable[Path] = (),
    face_index: FaceIndex | None = None,
) -> list[CheckResult]:
    """Run the subject, duplicate and shortcut checks. Without `face_index`, subjects are compared by ID."""
    train, validation = flatten_samples(split.train), flatten_samples(split.validation)
    training_paths = [*(sample.path for sample in train), *style_paths]
    if validation:
        results = [
            _check_subject_overlap("training and validation", train, validation, face_index),
            _check_duplicates("training and validation", training_paths, validation, fingerprints),
        ]
    else:
        results = [CheckResult("Validation", CheckStatus.NOT_CHECKED, _explain_missing_validation(split))]
    development_paths = training_paths + [sample.path for sample in validation]
    for name, samples in split.test.items():
        results.append(
            _check_subject_overlap(f"training and {name}", train + validation, samples, face_index)
        )
        results.append(_check_duplicates(f"training and {name}", development_paths, samples, fingerprints))
    if split.cross_split_morph_count:
        detail = f"{split.cross_split_morph_count} morphs have parents in different splits."
        results.append(CheckResult("Straddling morphs", CheckStatus.DROPPED, detail))
    if split.unidentified_training_count:
        detail = f"{split.unidentified_training_count} lack a subject ID, and may show validation subjects."
        results.append(CheckResult("Training photos", CheckStatus.DROPPED, detail))
    if split.unidentified_test_count:
        detail = (
            f"{split.unidentified_test_count} test photos lack subject IDs, and may show training subjects."
        )
        results.append(CheckResult("Held-out people", CheckStatus.DROPPED, detail))
    results += check_shortcuts("the training photos", train, fingerprints, _TRAINING_SHORTCUT_ADVICE)
    for name, samples in split.test.items():
        results += check_shortcuts(name, samples, fingerprints)
    return results


def check_shortcuts(
    dataset_name: str,
    samples: Iterable[Sample],
    fingerprints: Fingerprints,
    advice: str = _TEST_SHORTCUT_ADVICE,
) -> Iterator[CheckResult]:
    """Yield, per attack, whether a file property separates its morphs from the bona fide photos.

    Attacks are not pooled, because one tool's small files and another's large files would cancel.
    """
    bona_fide: list[Fingerprint] = []
    morphs_by_attack: defaultdict[str, list[Fingerprint]] = defaultdict(list)
    for sample in samples:
        if fingerprint := fingerprints.get(sample.path):
            (morphs_by_attack[sample.attack] if sample.label == Label.MORPH else bona_fide).append(
                fingerprint
            )
    for attack, morphs in sorted(morphs_by_attack.items()):
        check_name = f"File properties of {attack or 'the'} morphs in {dataset_name}"
        if min(len(bona_fide), len(morphs)) < _MIN_SHORTCUT_SAMPLES:
            detail = f"Fewer than {_MIN_SHORTCUT_SAMPLES} photos of a class."
            yield CheckResult(check_name, CheckStatus.NOT_CHECKED, detail)
            continue
        aucs = {
            name: _compute_symmetric_auc(list(map(get_value, bona_fide)), list(map(get_value, morphs)))
            for name, get_value in _FILE_PROPERTIES.items()
        }
        shortcuts = {name: auc for name, auc in aucs.items() if auc >= SHORTCUT_AUC_THRESHOLD}
        formatted_aucs = ", ".join(f"{name} {auc:.2f}" for name, auc in (shortcuts or aucs).items())
        evidence = f"(AUC of {formatted_aucs}; 0.5 is chance)"
        if shortcuts:
            detail = f"File properties alone separate them from the bona fide photos {evidence}. {advice}"
            yield CheckResult(check_name, CheckStatus.WARNING, detail)
        else:
            yield CheckResult(
                check_name, CheckStatus.PASSED, f"No property separates the classes {evidence}."
            )


def _explain_missing_validation(split: DataSplit) -> str:
    if unidentified := list_unidentified_samples(split.train):
        return (
            f"No subject can be held out, because {len(unidentified)} training photos lack subject IDs, such "
            f"as {unidentified[0].path}. Set the dataset's pattern or use a manifest, and give generated "
            f"faces the attack {GENERATED_ATTACK!r}."
        )
    return "data.validation holds out no subject."


def _check_subject_overlap(
    split_names: str, first: list[Sample], second: list[Sample], face_index: FaceIndex | None
) -> CheckResult:
    check_name, samples = f"People in {split_names}", first + second
    groups = IdentityGroups(samples)
    if shared_groups := sorted(groups.collect_groups(first) & groups.collect_groups(second)):
        detail = (
            f"{len(shared_groups)} in both splits: {', '.join(shared_groups[:_MAX_EXAMPLE_COUNT])}. "
            "If equal IDs are different subjects, give one dataset a prefix."
        )
        return CheckResult(check_name, CheckStatus.FAILED, detail)
    if face_index and face_index.filter_indexed(first) and face_index.filter_indexed(second):
        if result := _check_face_overlap(check_name, first, second, face_index):
            return result
        unindexed = [sample for sample in samples if sample.path not in face_index.embeddings]
        if unidentified_count := sum(not is_identified(sample) for sample in unindexed):
            detail = f"{unidentified_count} photos lack subject IDs. No bona fide face is in both splits."
            return CheckResult(check_name, CheckStatus.NOT_CHECKED, detail)
        return CheckResult(check_name, CheckStatus.PASSED, "No ID and no bona fide face is in both splits.")
    if unidentified_count := sum(not is_identified(sample) for sample in samples):
        return CheckResult(
            check_name, CheckStatus.NOT_CHECKED, f"{unidentified_count} photos lack subject IDs."
        )
    if any(sample.subject_is_assumed for sample in samples):
        detail = "Every file of a directory is assumed to show a different subject."
        return CheckResult(check_name, CheckStatus.NOT_CHECKED, detail)
    return CheckResult(check_name, CheckStatus.PASSED, "No ID is in both splits.")


def _check_face_overlap(
    check_name: str, first: list[Sample], second: list[Sample], face_index: FaceIndex
) -> CheckResult | None:
    matches = face_index.find_matches(first, second)
    if probable_matches := [match for match in matches if match.is_probable]:
        detail = (
            f"One subject under two IDs, in {len(probable_matches)} pairs of photos: "
            f"{_format_examples(probable_matches)}. Remove the subject from one split."
        )
        return CheckResult(check_name, CheckStatus.FAILED, detail)
    if not matches:
        return None
    comparison_count = len(face_index.filter_indexed(first)) * len(face_index.filter_indexed(second))
    detail = (
        f"{len(matches)} pairs of photos show similar subjects or one subject; about "
        f"{comparison_count * face_index.false_match_rate:.1f} false matches are expected. "
        f"Inspect the closest: {_format_examples(matches)}."
    )
    return CheckResult(check_name, CheckStatus.WARNING, detail)


def _format_examples(matches: Sequence[FaceMatch]) -> str:
    return "; ".join(map(str, matches[:_MAX_EXAMPLE_COUNT]))


def _check_duplicates(
    split_names: str, first_paths: list[Path], second: list[Sample], fingerprints: Fingerprints
) -> CheckResult:
    check_name = f"Duplicates in {split_names}"
    if duplicates := list(
        find_duplicate_photos(fingerprints, first_paths, (sample.path for sample in second))
    ):
        detail = f"{len(duplicates)} in both splits, such as {duplicates[0][0]} and {duplicates[0][1]}."
        return CheckResult(check_name, CheckStatus.FAILED, detail)
    return CheckResult(check_name, CheckStatus.PASSED, "No photo is in both splits.")


def _compute_symmetric_auc(bona_fide_values: list[float], morph_values: list[float]) -> float:
    """Return the AUC in the direction that separates the classes better."""
    auc = compute_auc(bona_fide_values, morph_values)
    return max(auc, 1 - auc)
