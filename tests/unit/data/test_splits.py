from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grl_framework import GrlError
from grl_framework.data.audit.checks import CheckStatus, audit_split
from grl_framework.data.index import DatasetIndex
from grl_framework.data.splits import flatten_samples, split_by_identity
from grl_framework.plugin import Label, Sample
from grl_framework.recipe.schema import DataConfig, DatasetConfig


def create_photo(subject_id, group=""):
    return Sample(Path(f"{subject_id}.jpg"), Label.BONA_FIDE, subject=str(subject_id), group=group)


def create_morph(first_id, second_id):
    return Sample(Path(f"{first_id}_{second_id}.jpg"), Label.MORPH, "tool", str(first_id), str(second_id))


def create_parentless_morphs(attack):
    return [Sample(Path(f"morph{index}.jpg"), Label.MORPH, attack) for index in range(20)]


def split_samples(train, test=(), other_train=(), test_held_out=False, **options):
    data = DataConfig(test={"test": DatasetConfig(use="manifest", held_out=test_held_out)}, **options)
    datasets = {"train": list(train), "other": list(other_train)}
    return split_by_identity(DatasetIndex(datasets, {"test": list(test)}, [], {}), data)


def collect_subject_ids(datasets):
    return {subject_id for sample in flatten_samples(datasets) for subject_id in sample.subject_ids}


def get_check_results(split):
    return {result.name: result for result in audit_split(split, {})}


PHOTOS = [create_photo(subject_id) for subject_id in range(20)]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=30, unique=True), st.integers(0, 9)
)
def test_split_keeps_parents_and_twins_together(parent_pairs, seed):
    samples = [create_photo(subject_id, f"twins {subject_id // 2}") for subject_id in range(20)]
    samples += [create_morph(*pair) for pair in parent_pairs]
    split = split_samples(samples, samples, test_held_out=True, validation=0.2, held_out=0.3, split_seed=seed)
    partitions = split.train, split.validation, split.test
    groups = [{int(subject_id) // 2 for subject_id in collect_subject_ids(part)} for part in partitions]
    assert list(map(len, groups)) == [5, 2, 3]
    assert len(set().union(*groups)) == 10
    assert sum(len(flatten_samples(part)) for part in partitions) + split.cross_split_morph_count == len(
        samples
    )
    assert CheckStatus.FAILED not in {result.status for result in audit_split(split, {})}


@pytest.mark.parametrize("sample", [create_morph(3, ""), create_photo("")])
def test_split_drops_single_unidentified_sample(sample):
    split, expected = split_samples([*PHOTOS, sample]), split_samples(PHOTOS)
    assert len(flatten_samples(split.validation)) == 3
    assert (split.train, split.validation) == (expected.train, expected.validation)
    assert get_check_results(split)["Training photos"].status == "dropped"


def test_split_keeps_unidentified_sample_without_validation():
    samples = [*PHOTOS, create_morph(3, "")]
    assert flatten_samples(split_samples(samples, validation=0).train) == samples


@pytest.mark.parametrize(
    ("train", "other_train"),
    [
        (PHOTOS, create_parentless_morphs("stylegan2")),
        ([*PHOTOS, *create_parentless_morphs("generated")], []),
        ([*PHOTOS, create_morph(1, 2), *create_parentless_morphs("stylegan2")], []),
    ],
)
def test_split_trains_on_generated_faces_and_validates(train, other_train):
    split = split_samples(train, other_train=other_train)
    assert len(collect_subject_ids(split.validation)) == 3
    assert sum(not sample.subject_ids for sample in flatten_samples(split.train)) == 20


def test_split_has_no_validation_if_dataset_omits_parents():
    split = split_samples([*PHOTOS, *create_parentless_morphs("opencv")], [create_photo(50)])
    results = get_check_results(split)
    assert (len(flatten_samples(split.train)), flatten_samples(split.validation)) == (40, [])
    assert "20 training photos lack subject IDs" in results["Validation"].detail
    assert results["People in training and test"].status == "not checked"


def test_split_held_out_requires_parents_unless_generated():
    with pytest.raises(GrlError, match=r"data\.held_out requires the subject IDs"):
        split_samples(PHOTOS, other_train=create_parentless_morphs("opencv"), held_out=0.5)
    split = split_samples(PHOTOS, other_train=create_parentless_morphs("generated"), held_out=0.5)
    assert len(split.train["other"]) == 20


def test_audit_split_fails_on_test_parent_in_training():
    result = get_check_results(split_samples(PHOTOS[1:3], [create_morph(9, 2)]))[
        "People in training and test"
    ]
    assert result.status == "failed"
    assert "person 2" in result.detail
