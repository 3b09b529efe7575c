"""Contract checks for `Morpher` and its optional protocols."""

import pickle
from typing import Any

import numpy as np

from grl_framework.plugin.components import Context
from grl_framework.plugin.contracts.assertions import ContractError, assert_contract
from grl_framework.plugin.contracts.synthetic_faces import create_synthetic_face, is_unmodified
from grl_framework.plugin.interfaces import (
    BatchedMorpher,
    BulkMorpher,
    CostlyMorpher,
    Face,
    MorphRequest,
    PooledMorpher,
)

_MAX_MEAN_DIFFERENCE = 2  # in grey levels; bfloat16 results depend on the batch size


def check_morpher(morpher: Any, context: Context, _example: None) -> None:
    first, second = create_synthetic_face(1), create_synthetic_face(2)
    if isinstance(morpher, PooledMorpher):
        _check_projection(morpher, [first, second])
    elif not isinstance(morpher, CostlyMorpher):
        try:
            morpher = pickle.loads(pickle.dumps(morpher))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise ContractError(f"a morpher must be picklable, unless costly or pooled: {error}") from error
    morph, repeated = (morpher.morph(first, second, 0.5, np.random.default_rng(0)) for _ in range(2))
    assert_contract(
        morph.shape == first.image.shape and morph.dtype == np.uint8,
        f"`morph` must return uint8 {first.image.shape}, not {morph.dtype} {morph.shape}",
    )
    assert_contract(np.array_equal(morph, repeated), "all randomness must come from `rng`")
    assert_contract(not np.array_equal(morph, first.image), "a morph must differ from its first parent")
    assert_contract(is_unmodified(first, 1) and is_unmodified(second, 2), "the parents must not be modified")
    if isinstance(morpher, BulkMorpher):
        _check_morph_many(morpher, first, second)
    if isinstance(morpher, BatchedMorpher) and morpher.batched:
        from grl_framework.plugin.contracts.torch_checks import check_batched_morpher

        check_batched_morpher(morpher, context, first, second)


def _check_projection(morpher: PooledMorpher, faces: list[Face]) -> None:
    counts: list[int] = []
    morpher.project(faces, counts.append)
    assert_contract(sum(counts) == len(faces), "`project` must report each face to `advance` once")
    assert_contract(morpher.estimate_seconds(faces) == 0, "`estimate_seconds` must be 0 for projected faces")


def _check_morph_many(morpher: BulkMorpher, first: Face, second: Face) -> None:
    def create_requests() -> list[MorphRequest]:
        return [
            MorphRequest(first, second, 0.3, np.random.default_rng(0)),
            MorphRequest(second, first, 0.4, np.random.default_rng(1)),
        ]

    morphs = morpher.morph_many(create_requests())
    assert_contract(
        len(morphs) == 2, f"`morph_many` must return one morph per request, not {len(morphs)} for 2"
    )
    for actual, request in zip(morphs, create_requests(), strict=True):
        expected = morpher.morph(*request)
        assert_contract(
            (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            and np.abs(actual.astype(int) - expected).mean() <= _MAX_MEAN_DIFFERENCE,
            "`morph_many` must return what `morph` returns for each request, in order",
        )
