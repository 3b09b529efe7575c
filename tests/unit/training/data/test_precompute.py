import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from grl_framework.training.data import precompute
from grl_plugins.morphers.landmark.autoencoder_morpher import AutoencoderMorpher
from tests.support.training_probes import build_minimal_session


def list_morphs(planner):
    [source] = [source for source in planner.morph_sources if source.name == "autoencoder"]
    return source.morphs.photos


@pytest.fixture
def requests(monkeypatch):
    """The requests that the autoencoder morpher has received. It returns each first parent."""
    received = []

    def morph_many(self, requests):
        received.extend(requests)
        return [request.first.image for request in requests]

    monkeypatch.setattr(AutoencoderMorpher, "morph_many", morph_many)
    return received


def test_morph_precomputer_reuses_cached_morphs_for_any_seed_weight_and_count(registries, requests):
    def precompute_morphs(*overrides):
        return list_morphs(
            build_minimal_session(registries, "morphs.autoencoder.size=32", *overrides).data.pairs
        )

    morphs = precompute_morphs("morphs.autoencoder.count=4")
    assert (
        precompute_morphs("morphs.autoencoder.count=6", "morphs.autoencoder.weight=2", "seed=1")[:4] == morphs
    )
    assert precompute_morphs("morphs.autoencoder.per_photo=0.25") == morphs
    assert len(requests) == 6 + 3  # for 14 training photos and 6 validation photos


def test_morph_precomputer_takes_both_parents_from_one_split(registries, requests):
    data = build_minimal_session(registries, "morphs.autoencoder.size=48", "morphs.autoencoder.count=8").data
    for planner in (data.pairs, data.validation):
        subject_ids = {item.photo.sample.subject for item in planner.items}
        assert {len(set(morph.sample.subject_ids) & subject_ids) for morph in list_morphs(planner)} == {2}


def test_morph_precomputer_divides_the_work_between_concurrent_callers(registries, monkeypatch):
    barrier, thread_ids = threading.Barrier(2), []

    def morph_many(self, requests):
        thread_ids.extend([threading.get_ident()] * len(requests))
        barrier.wait(60)  # until the other caller holds the other chunk
        return [request.first.image for request in requests]

    monkeypatch.setattr(AutoencoderMorpher, "morph_many", morph_many)
    monkeypatch.setattr(precompute, "_CHUNK_SIZE", 4)
    overrides = ("morphs.autoencoder.size=40", "morphs.autoencoder.count=8", "training.validations=0")
    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(
            lambda _: build_minimal_session(registries, *overrides).data.pairs, range(2)
        )
    assert (len(thread_ids), len(set(thread_ids))) == (8, 2)
    assert list_morphs(first) == list_morphs(second)
