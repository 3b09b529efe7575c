"""The evaluation pipeline. It writes no output file. Stored scores enter at its last stage, `summarise`."""

from collections.abc import Callable, Mapping, Sequence

from attrs import evolve, frozen

from grl_framework.evaluation.attack_potential.assessment import add_attack_potential
from grl_framework.evaluation.audit import audit_evaluation_sets
from grl_framework.evaluation.evaluation_sets import EvaluationSet
from grl_framework.evaluation.process_group import ProcessGroup, SingleProcess
from grl_framework.evaluation.protocol.conditions import ConditionSet
from grl_framework.evaluation.protocol.pairs import PairProtocol, summarise_pair_evidence
from grl_framework.evaluation.protocol.trials import EvaluationProtocol
from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.scores.table import ScoredPhoto
from grl_framework.evaluation.statistics.groups import check_group_columns
from grl_framework.evaluation.summarise import summarise_scores
from grl_framework.evaluation.target import EvaluationTarget
from grl_framework.faces.cache import FaceCache
from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import Pixels, Recogniser
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress


@frozen
class Evaluation:
    """The output of `evaluate_target`."""

    results: EvaluationResults
    rows: Sequence[ScoredPhoto]
    load_thumbnail: Callable[[ScoredPhoto], Pixels]  # of a scored row's original photo, from the face cache
    notes: Sequence[str] = ()  # audit checks that did not pass
    synthetic_sets: frozenset[str] = frozenset()  # names of the sets that show no real person


def evaluate_target(
    target: EvaluationTarget,
    evaluation_sets: Sequence[EvaluationSet],
    registries: Registries,
    context: Context,
    progress: Progress,
    *,
    conditions: Sequence[str] = (),
    group_by: Sequence[str] = (),
    not_evaluated: Mapping[str, str] | None = None,
    recognisers: Mapping[str, Recogniser] | None = None,
    audit: bool = True,
    processes: ProcessGroup | None = None,
) -> Evaluation:
    """Audit, score and summarise `evaluation_sets` under the original condition and each of `conditions`.

    `group_by` names the columns that get error rates per group. `not_evaluated` maps the names of unavailable
    test sets to the reason. `recognisers` measure attack potential, and default to dlib. Pass `audit=False`
    only if the caller has checked the sets for leaks. Every process of `processes` must call this function;
    each scores one shard, and all receive the rows and results.
    """
    processes = processes or SingleProcess()
    cache = FaceCache(target.faces, registries, context, target.aligner_networks)
    condition_set = ConditionSet(conditions, cache, registries, context)
    protocol = (
        PairProtocol(cache, condition_set, progress, target.score_faces, target.pair_scorer, evaluation_sets)
        if target.pair_scorer
        else EvaluationProtocol(cache, condition_set, progress, target.score_faces)
    )
    samples = (sample for evaluation_set in evaluation_sets for sample in evaluation_set.samples)
    if evaluation_sets:
        check_group_columns(samples, group_by, protocol.added_columns)
    threshold, notes = target.threshold, list[str]()
    with processes.run_local_main_first():
        if audit:
            threshold, notes = audit_evaluation_sets(target, evaluation_sets, cache, progress)
        trials = protocol.build_trials(evaluation_sets, conditions)
    rows = processes.all_gather_items(protocol.score_trials(processes.shard_items(trials)))

    synthetic_sets = frozenset(entry.name for entry in evaluation_sets if entry.is_synthetic)
    results = EvaluationResults({}, {})
    if processes.is_main_process:
        results = summarise_scores(rows, threshold, not_evaluated or {}, target.detector_info, group_by)
        if target.pair_scorer:
            results = evolve(results, pairs=summarise_pair_evidence(rows))
        else:
            real_rows = [row for row in rows if row.test_set not in synthetic_sets]
            results = add_attack_potential(
                results, real_rows, cache, registries, context, progress, recognisers
            )
    results = processes.broadcast_object(results)
    return Evaluation(results, rows, protocol.build_thumbnail_loader(trials), notes, synthetic_sets)
