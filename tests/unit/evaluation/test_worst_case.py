from grl_framework.evaluation.summarise import summarise_scores
from grl_framework.evaluation.worst_case import find_worst_cases
from tests.support.score_rows import THRESHOLD, build_rows

ROWS = [
    *build_rows([0.1, 0.2, 0.6, None], test_set="first"),
    *build_rows([0.4, 0.4], "missed", test_set="first"),
    *build_rows([0.1, 0.2], test_set="second"),
    *build_rows([0.8, 0.9], "easy", test_set="second"),
    *build_rows([0.1, 0.2], test_set="second", condition="sharpened"),
    *build_rows([0.0, 0.9], "easy", test_set="second", condition="sharpened"),
]


def test_find_worst_cases_searches_every_test_set_condition_and_attack():
    cases = find_worst_cases(summarise_scores(ROWS, THRESHOLD, {}))
    assert {kind: (case.value, case.test_set, case.condition) for kind, case in cases.items()} == {
        "eer": (0.5, "second", "sharpened"),
        "apcer": (1.0, "first", "original"),
        "bpcer": (0.5, "first", "original"),  # one flagged and one unscored photo of four
    }


def test_find_worst_cases_omits_threshold_rates_without_threshold():
    assert list(find_worst_cases(summarise_scores(ROWS, None, {}))) == ["eer"]
