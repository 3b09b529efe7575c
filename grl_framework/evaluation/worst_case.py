"""Finds the highest error rates of an evaluation, because an attacker chooses the tool and the condition."""

from attrs import frozen

from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.statistics.intervals import Interval


@frozen
class WorstCase:
    """The highest value of one error rate, as a fraction, and where it occurs."""

    value: float
    test_set: str
    condition: str
    attack: str
    interval: Interval | None = None


def find_worst_cases(results: EvaluationResults) -> dict[str, WorstCase]:
    """Return the maxima over all test sets, conditions and attacks, keyed "eer", "apcer" and "bpcer".

    The last two are at the threshold, and absent without one. The BPCER counts unscored bona fide photos as
    flagged, because they also need a manual review.
    """
    cases: dict[str, list[WorstCase]] = {"eer": [], "apcer": [], "bpcer": []}
    for test_set, conditions in results.test_sets.items():
        for condition, condition_result in conditions.items():
            for attack, result in condition_result.attacks.items():
                location = (test_set, condition, attack)
                cases["eer"].append(WorstCase(result.metrics.eer, *location, result.eer_interval))
                if result.at_threshold and result.unscored_as_flagged_at_threshold:
                    cases["apcer"].append(WorstCase(result.at_threshold.apcer, *location))
                    cases["bpcer"].append(WorstCase(result.unscored_as_flagged_at_threshold.bpcer, *location))
    # Among equal values, the case with the highest upper bound is the worst.
    return {
        kind: max(candidates, key=lambda case: (case.value, case.interval[1] if case.interval else 1.0))
        for kind, candidates in cases.items()
        if candidates
    }
