"""Computes DET curves."""

from attrs import frozen

from grl_framework.evaluation.comparison import ComparisonSection
from grl_framework.evaluation.results import ConditionResult
from grl_framework.evaluation.summarise import select_attack_rows
from grl_framework.metrics.error_rates import ThresholdErrorRates
from grl_framework.metrics.roc import Array, compute_error_curve


@frozen(eq=False)
class DetCurve:
    """BPCER and APCER at each ROC vertex, as fractions."""

    name: str  # curves with one name share a colour
    bpcer: Array
    apcer: Array
    at_threshold: ThresholdErrorRates | None
    run_name: str = ""  # set if the detector has several runs


def compute_attack_curves(result: ConditionResult) -> list[DetCurve]:
    """Return one curve per attack."""
    return [
        DetCurve(
            name, *compute_error_curve(attack.bona_fide_scores, attack.morph_scores), attack.at_threshold
        )
        for name, attack in result.attacks.items()
    ]


def compute_detector_curves(section: ComparisonSection) -> list[DetCurve]:
    """Return one curve per run with attacks pooled, or per run and attack under the matched condition."""
    columns, curves = section.columns, []
    selections = {"": columns.row_indices}
    if not section.pooled:
        selections, _ = select_attack_rows(columns, columns.row_indices, is_matched=True)
    for attack, rows in selections.items():
        is_morph = columns.is_morph[rows]
        for name, runs in section.detectors.items():
            for run in runs:
                class_scores = run.scores[rows[~is_morph]], run.scores[rows[is_morph]]
                rates = None
                if run.threshold is not None:
                    rates = ThresholdErrorRates.from_scores(run.threshold, *class_scores)
                title, run_name = f"{name}: {attack}" if attack else name, run.name if len(runs) > 1 else ""
                curves.append(DetCurve(title, *compute_error_curve(*class_scores), rates, run_name))
    return curves
