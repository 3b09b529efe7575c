from rich.console import Console

from grl_framework.cli.output.results import print_results
from grl_framework.evaluation.summarise import summarise_scores
from tests.support.score_rows import THRESHOLD, build_rows


def test_print_results_fits_80_columns_and_escapes_names():
    rows = build_rows([0.8, 0.9]) + build_rows([0.1, 0.2], "[/red]") + build_rows([0.1, 0.2], "long" * 20)
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        print_results(summarise_scores(rows, THRESHOLD, {"\x1b[2J:smile:": "[bold]reason"}), console)
    text = capture.get()
    assert "[/red]" in text
    assert r"\x1b[2J:smile:: [bold]reason" in text
    assert "Worst D-EER: 100.00% (95% interval 15.8–100.0), on attack [/red]" in text
    assert "…" not in text
    assert max(map(len, text.splitlines())) <= 80
