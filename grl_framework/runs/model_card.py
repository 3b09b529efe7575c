"""Builds the model card of a run's detector."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import astuple, evolve

from grl_framework.data.audit.audited_split import AuditedSplit
from grl_framework.data.download.credits import find_credits
from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.statistics.groups import GroupResult
from grl_framework.faces.skin_tone import SKIN_TONE_COLUMN, SKIN_TONES
from grl_framework.plugin import Sample
from grl_framework.recipe.loader import dump_recipe
from grl_framework.recipe.schema import Recipe, RuntimeConfig
from grl_framework.runs.context import RunContext
from grl_framework.runs.input_hashes import list_training_plugins, read_weight_hashes
from grl_framework.runs.versions import RECORDED_LIBRARIES, get_installed_versions
from grl_framework.screening.artifact.contents import DetectorFile
from grl_framework.screening.artifact.model_card import (
    CardDataset,
    CardErrorRate,
    CardGroupErrorRate,
    ModelCard,
)
from grl_framework.screening.detector import Detector

PAIR_LIMITATION = (
    "For pairs, the reference must be trusted, and from another capture session than the document. The "
    "threshold for pairs holds for time gaps and cameras like those that set it: set yours with "
    "grl calibrate --pairs."
)
_INHERITED_PAIR_LIMITATION = (
    "Its pair stage was fitted for the detector that training started from, and has not been refitted."
)
_DEFAULT_LIMITATIONS = (
    "Error rates hold for photos and attacks like the tested ones. Others, such as printed and scanned "
    "photos or another morphing tool, may do far worse.",
    "The threshold holds for photos like those that set it. Set it on your own with grl calibrate.",
    "A score ranks photos. It is not a probability, and a decision is not proof.",
)
_INHERITED_PREFIX = "Of the detector that training started from: "


def build_model_card(
    run: RunContext, audit: AuditedSplit, start: DetectorFile | None, inherits_pair_stage: bool
) -> ModelCard:
    """Return a card without error rates.

    It inherits the training sets, plugins and weights of `start`, and its limitations unless the recipe
    has `limits`.
    """
    recipe, inherited = run.recipe, start.provenance.card if start else ModelCard()
    datasets = [
        *(dataset for dataset in inherited.datasets if dataset.role == "training"),
        *_build_card_datasets(audit.split.train, "training"),
        *([_build_card_dataset("styles", "training", audit.style_paths)] if audit.style_paths else []),
        *_build_card_datasets(audit.split.test, "test"),
    ]
    pair_limitations = (PAIR_LIMITATION, _INHERITED_PAIR_LIMITATION)
    inherited_limitations = tuple(
        _INHERITED_PREFIX + text.removeprefix(_INHERITED_PREFIX)
        for text in inherited.limitations
        if text not in (*_DEFAULT_LIMITATIONS, *pair_limitations)
    )
    return ModelCard(
        description=recipe.description,
        recipe=dump_card_recipe(recipe),
        datasets=tuple(dict.fromkeys(datasets)),
        versions=get_installed_versions(RECORDED_LIBRARIES),
        limitations=(
            *(recipe.limits or inherited_limitations),
            *_DEFAULT_LIMITATIONS,
            *(pair_limitations if inherits_pair_stage else ()),
        ),
        plugins=tuple(dict.fromkeys([*inherited.plugins, *list_training_plugins(recipe, run.registries)])),
        weights=inherited.weights | read_weight_hashes(run.directory),
    )


def dump_card_recipe(recipe: Recipe) -> str:
    """Return `recipe` as TOML, without the `[runtime]` settings of this machine."""
    return dump_recipe(evolve(recipe, runtime=RuntimeConfig()))


def update_card(detector: Detector, **changes: Any) -> Detector:
    """Return a copy of `detector` whose card has the fields in `changes`."""
    card = evolve(detector.provenance.card, **changes)
    return evolve(detector, provenance=evolve(detector.provenance, card=card))


def add_test_results(detector: Detector, audit: AuditedSplit, results: EvaluationResults) -> Detector:
    """Return a copy of `detector` whose card has the test sets of `audit` and the rates of `results`."""
    training_sets = (dataset for dataset in detector.provenance.card.datasets if dataset.role != "test")
    return update_card(
        detector,
        datasets=(*training_sets, *_build_card_datasets(audit.split.test, "test")),
        error_rates=build_card_error_rates(results),
        skin_tone_error_rates=_build_skin_tone_error_rates(audit, results),
    )


def build_card_error_rates(results: EvaluationResults) -> tuple[CardErrorRate, ...]:
    """Return one entry for each test set, condition and attack."""
    return tuple(
        CardErrorRate(
            test_set,
            condition,
            attack,
            bona_fide_count=len(result.bona_fide_scores),
            morph_count=len(result.morph_scores),
            eer=result.metrics.eer,
            eer_interval=result.eer_interval,
            auc=result.metrics.auc,
            apcer=result.at_threshold.apcer if result.at_threshold else None,
            bpcer=result.at_threshold.bpcer if result.at_threshold else None,
        )
        for test_set, conditions in results.test_sets.items()
        for condition, condition_result in conditions.items()
        for attack, result in condition_result.attacks.items()
    )


def _build_skin_tone_error_rates(
    audit: AuditedSplit, results: EvaluationResults
) -> tuple[CardGroupErrorRate, ...]:
    """Return one entry per skin tone for all test sets pooled, followed by those of each set if several.

    A set whose manifest has its own skin_tone column is omitted, because that is not the pixel measurement.
    """
    measured_sets = {
        name
        for name, samples in audit.split.test.items()
        if all(SKIN_TONE_COLUMN not in dict(sample.extras) for sample in samples)
    }
    breakdowns = [
        breakdown
        for breakdown in results.groups
        if breakdown.column == SKIN_TONE_COLUMN and breakdown.test_set in measured_sets
    ]
    selections = {"": breakdowns}
    if len(breakdowns) > 1:
        selections |= {breakdown.test_set: [breakdown] for breakdown in breakdowns}
    rates = (
        _pool_groups(
            name, tone, [breakdown.groups[tone] for breakdown in selected if tone in breakdown.groups]
        )
        for name, selected in selections.items()
        for tone in SKIN_TONES
    )
    return tuple(rate for rate in rates if rate.bona_fide_count or rate.morph_count)


def _pool_groups(dataset: str, group_name: str, groups: Sequence[GroupResult]) -> CardGroupErrorRate:
    def pool_rates(metric: str) -> tuple[int, float | None]:
        rates = [group.rates[metric] for group in groups if metric in group.rates]
        sample_count = sum(rate.sample_count for rate in rates)
        return sample_count, sum(rate.error_count for rate in rates) / sample_count if sample_count else None

    (bona_fide_count, bpcer), (morph_count, apcer) = pool_rates("bpcer"), pool_rates("apcer")
    return CardGroupErrorRate(dataset, group_name, bona_fide_count, morph_count, bpcer, apcer)


def _build_card_datasets(datasets: Mapping[str, Iterable[Sample]], role: str) -> list[CardDataset]:
    return [
        _build_card_dataset(name, role, [sample.path for sample in samples])
        for name, samples in datasets.items()
    ]


def _build_card_dataset(name: str, role: str, paths: Sequence[Path]) -> CardDataset:
    credit_fields = zip(*map(astuple, find_credits(paths)), strict=True)
    return CardDataset(name, role, len(paths), *("; ".join(dict.fromkeys(texts)) for texts in credit_fields))
