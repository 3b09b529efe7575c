import csv

from grl_framework.reporting.tables import MetricCell, ReportTable, format_csv, format_latex, format_markdown

ROW = {"Name": r"=\input{x}|<b>&", "Difference": MetricCell(-0.5, interval=(-1, 0))}
TABLES = [ReportTable("errors", "a_b", "50%", [ROW])]


def test_format_csv_escapes_formulas_and_splits_intervals():
    assert list(csv.reader(format_csv(TABLES).splitlines())) == [
        ["Name", "Difference", "Difference low", "Difference high"],
        [r"'=\input{x}|<b>&", "-50", "-100", "0"],
    ]


def test_format_markdown_escapes_markup():
    assert r"| =\\input{x}\|\<b\>\& | −50.00 [−100.0, 0.0] |" in format_markdown(TABLES)


def test_format_latex_escapes_commands():
    assert r"=\textbackslash{}input\{x\}\textbar{}\textless{}b\textgreater{}\& & " in format_latex(TABLES)
    assert r"\caption{a\_b. 50\%}" in format_latex(TABLES)
