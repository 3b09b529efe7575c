"""Stage 1: split the data, and stop at any leak or at data that contradicts the run directory."""

import hashlib
from pathlib import Path

from attrs import frozen

from grl_framework.data.audit.audited_split import AuditedSplit, split_and_audit
from grl_framework.data.audit.checks import CheckStatus
from grl_framework.data.audit.fingerprints import Fingerprints, compute_fingerprints, find_known_photos
from grl_framework.errors import GrlError
from grl_framework.evaluation.evaluation_sets import read_pair_set
from grl_framework.faces.duplicates import PhotoSet
from grl_framework.fileio.hashing import compute_file_digest
from grl_framework.fileio.paths import expand_user_path
from grl_framework.plugin import Sample
from grl_framework.runs.completion import list_pair_photos
from grl_framework.runs.context import RunContext
from grl_framework.runs.directory import (
    PAIR_TEST_KEY,
    check_results_are_reproducible,
    record_or_check_data_digest,
)


@frozen
class AuditedData:
    """A run's data after the audit."""

    audit: AuditedSplit
    pair_list: Path | None  # differential.test, if it is present
    pair_fingerprints: Fingerprints  # of its documents and references
    test_digests: dict[str, str]  # of each test set's photos and labels; the pair list is PAIR_TEST_KEY

    def list_warnings(self) -> list[str]:
        """Return one line for each audit check that did not pass."""
        return [str(result) for result in self.audit.check_results if result.status != CheckStatus.PASSED]

    def find_known_pair_photos(self, photo_set: PhotoSet) -> list[Path]:
        """Return the documents and references of `pair_list` that are in `photo_set`."""
        return find_known_photos(self.pair_fingerprints, photo_set)


def audit_data(run: RunContext) -> AuditedData:
    """Split and audit the run's data. Every process calls this."""
    with run.distributed.run_local_main_first():
        audit = split_and_audit(
            run.recipe, run.dataset_index, run.face_cache, run.get_recogniser, run.progress
        )
        audit.raise_on_leaks()
        pair_list = _find_pair_list(run, audit)
        pair_fingerprints = (
            compute_fingerprints(list_pair_photos(pair_list), run.face_cache, run.progress)
            if pair_list
            else {}
        )
        test_digests = _compute_test_digests(audit, pair_list, pair_fingerprints)
        audited = AuditedData(audit, pair_list, pair_fingerprints, test_digests)
        if run.distributed.is_main_process:
            record_or_check_data_digest(run.directory, audit.compute_training_digest())
            if not run.overwrite:
                check_results_are_reproducible(run.directory, audited.test_digests)
    for warning in audited.list_warnings():
        run.progress.log_info(warning)
    for name, reason in run.dataset_index.not_evaluated.items():
        run.progress.log_info(f"{name}: not evaluated: {reason}")
    return audited


def _find_pair_list(run: RunContext, audit: AuditedSplit) -> Path | None:
    """Return differential.test if it exists. Raises `GrlError` if one of its subjects is in data.train."""
    if not (run.recipe.differential.enabled and run.recipe.differential.test):
        return None
    path = run.data_root / expand_user_path(run.recipe.differential.test)
    if not path.exists():
        run.progress.log_info(f"{PAIR_TEST_KEY}: not evaluated: {path} not found")
        return None
    datasets = [*audit.split.train.values(), *audit.split.validation.values()]
    training_ids = {
        subject_id for samples in datasets for sample in samples for subject_id in sample.subject_ids
    }
    test_ids = {subject_id for sample in read_pair_set(path).samples for subject_id in sample.subject_ids}
    if leaked_ids := training_ids & test_ids:
        raise GrlError(
            f"{PAIR_TEST_KEY}: {len(leaked_ids)} people of {path} are in data.train, "
            f"such as {min(leaked_ids)}"
        )
    return path


def _compute_test_digests(
    audit: AuditedSplit, pair_list: Path | None, pair_fingerprints: Fingerprints
) -> dict[str, str]:
    """The digests do not depend on the data's location, so that it can be moved."""

    def describe_sample(sample: Sample) -> tuple[bytes, int, str]:
        fingerprint = audit.fingerprints.get(sample.path)
        return fingerprint.identity.digest if fingerprint else b"", int(sample.label), sample.attack

    contents: dict[str, object] = {
        name: sorted(map(describe_sample, samples)) for name, samples in audit.split.test.items()
    }
    if pair_list:
        photo_digests = [fingerprint.identity.digest for fingerprint in pair_fingerprints.values()]
        contents[PAIR_TEST_KEY] = [compute_file_digest(pair_list), *photo_digests]
    return {name: hashlib.sha256(repr(content).encode()).hexdigest() for name, content in contents.items()}
