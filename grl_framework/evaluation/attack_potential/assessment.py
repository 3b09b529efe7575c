"""Adds attack potential to an evaluation, for each test set with a second photo of its subjects."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from grl_framework.errors import GrlError
from grl_framework.evaluation.attack_potential.detector_errors import AttackPotentialResult
from grl_framework.evaluation.attack_potential.metrics import compute_attack_potential
from grl_framework.evaluation.attack_potential.probes import (
    DEFAULT_FALSE_MATCH_RATE,
    compare_with_probes,
    select_morphs_with_probes,
)
from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.scores.table import ScoredPhoto
from grl_framework.faces.cache import FaceCache
from grl_framework.plugin import Context, Kind, NoOptions
from grl_framework.plugin.interfaces import Recogniser
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress
from grl_framework.recipe.conditions import ORIGINAL_CONDITION
from grl_framework.recipe.schema import FacesConfig


def add_attack_potential(
    results: EvaluationResults,
    rows: Sequence[ScoredPhoto],
    cache: FaceCache,
    registries: Registries,
    context: Context,
    progress: Progress,
    recognisers: Mapping[str, Recogniser] | None = None,
) -> EvaluationResults:
    """Return `results` with attack potential by `recognisers` or dlib. Errors are recorded, not raised."""
    # The default crop, because the detector's may be too tight or too small for a recogniser.
    recognition_cache = FaceCache(
        FacesConfig(cache.faces.aligner), registries, context, cache.aligner_networks
    )
    attack_potential, errors, is_requested = {}, {}, bool(recognisers)
    for name in results.test_sets:
        set_rows = [row for row in rows if (row.test_set, row.condition) == (name, ORIGINAL_CONDITION)]
        if not (samples := [row.sample for row in set_rows]):
            continue
        try:
            select_morphs_with_probes(samples, None)  # raises before any weights are downloaded
            if not recognisers:
                recognisers = {"dlib": registries.get(Kind.RECOGNISER, "dlib").build(NoOptions(), context)}
            scores = compare_with_probes(
                samples, None, recognisers, DEFAULT_FALSE_MATCH_RATE, recognition_cache, progress
            )
            attack_potential[name] = AttackPotentialResult.from_rows(
                compute_attack_potential(scores), set_rows, results.threshold
            )
        except GrlError as error:
            errors[name] = str(error)
            if is_requested:
                progress.log_info(f"Attack potential of {name} was not measured: {error}")
    return evolve(results, attack_potential=attack_potential, attack_potential_errors=errors)
