import json
from pathlib import Path

import numpy as np
import pytest

from grl_framework.evaluation.attack_potential.detector_errors import AttackPotentialResult
from grl_framework.evaluation.attack_potential.metrics import compute_attack_potential
from grl_framework.evaluation.attack_potential.score_files import read_probe_scores
from grl_framework.evaluation.scores.table import ScoredPhoto
from grl_framework.metrics.threshold import UncalibratedThreshold
from grl_framework.plugin import GrlError, Label, Sample

ROWS = "m1\ta\t0.75\t0.25\nm1\tb\t0.75\t0.625\nm2\ta\t0.5\t0.25\nm2\tc\t0.75\t0.75\n"
RECOGNISER_INFO = '{"Net": [0.5, true]}'


def write_score_directory(directory, rows, recogniser_info=RECOGNISER_INFO):
    (directory / "FRS_Info.json").write_text(recogniser_info)
    (directory / "Net.txt").write_text(rows)
    return directory


def test_compute_attack_potential_matches_reference_program(shared_directory):
    pooled = compute_attack_potential(
        read_probe_scores(shared_directory / "reference/attack-potential", {})
    ).pooled
    assert pooled.morph_count == 2045
    assert pooled.map_counts[[0, 4, 9]].tolist() == [[828, 360, 139, 29], [500, 144, 44, 4], [174, 45, 1, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        "Scores of May\n\nmorph;subject;first;second\n" + ROWS.replace("\t", ";").replace(".", ","),
        "\ufeff" + ROWS.replace("\t", "  ").replace("\n", " \r\n\r\n"),
        "".join(reversed(ROWS.replace("\t", ",").splitlines(keepends=True))),
    ],
)
def test_attack_potential_command_matches_worked_example_in_every_format(run_cli, tmp_path, rows):
    directory = write_score_directory(tmp_path, rows)
    record = json.loads(
        run_cli("attack-potential", "--scores", directory, "--fnmr", "Net=0.125", "--json").out
    )
    assert record["rates"]["Net"] == {"mmpmr": 0.5, "prodavg_mmpmr": 0.25, "rmmr": 0.625}  # 0.5 is no match
    assert record["map_counts"] == [[1], [0]]


@pytest.mark.parametrize("seed", range(4))
def test_compute_attack_potential_matches_definition_for_unequal_probe_counts(tmp_path, seed):
    rng, recognisers = np.random.default_rng(seed), {"A": [3, True], "B": [6, False], "C": [5, False]}
    attempts = [(morph, subject) for morph in range(30) for subject in range(rng.integers(2, 4))]
    scores = {
        name: {attempt: rng.integers(10, size=rng.integers(1, 6)) for attempt in attempts}
        for name in recognisers
    }
    (tmp_path / "FRS_Info.json").write_text(json.dumps(recognisers))
    for name, rows in scores.items():
        lines = ["\t".join(map(str, [*attempt, *row])) for attempt, row in rows.items()]
        (tmp_path / f"{name}.txt").write_text("\n".join(rng.permutation(lines)))

    def count_matches(name, morph):
        threshold, is_similarity = recognisers[name]
        rows = (row for attempt, row in scores[name].items() if attempt[0] == morph)
        return min((row > threshold if is_similarity else row < threshold).sum() for row in rows)

    match_counts = np.array([[count_matches(name, morph) for name in recognisers] for morph in range(30)])
    map_counts = compute_attack_potential(read_probe_scores(tmp_path, {})).pooled.map_counts
    for (row_index, column_index), count in np.ndenumerate(map_counts):
        assert count == ((match_counts > row_index).sum(axis=1) > column_index).sum()


@pytest.mark.parametrize(
    ("rows", "recogniser_info", "message"),
    [
        (ROWS + "m3\ta\t0.1\n", RECOGNISER_INFO, "line 5: m3 has this row only"),
        (ROWS + "m1\ta\t0.1\n", RECOGNISER_INFO, "line 5: m1 a is on line 1 too"),
        (ROWS.replace("0.625", "nan"), RECOGNISER_INFO, "line 2: the score 'nan'"),
        (ROWS.replace("0.75", "n/a", 2), RECOGNISER_INFO, "line 1: the score 'n/a'"),
        (ROWS.replace("0.5", ""), RECOGNISER_INFO, "line 3: expected a morph"),
        ("", RECOGNISER_INFO, "no row of the form"),
        (ROWS, '{"Net": [0.5, "false"]}', "Net is"),
        (ROWS, '{"Net": [0.5, true], "Other": [1, true]}', "no Other.txt"),
    ],
)
def test_read_probe_scores_rejects_invalid_files(tmp_path, rows, recogniser_info, message):
    with pytest.raises(GrlError, match=message):
        read_probe_scores(write_score_directory(tmp_path, rows, recogniser_info), {})


def test_attack_potential_result_separates_errors_on_successful_morphs(tmp_path):
    potential = compute_attack_potential(read_probe_scores(write_score_directory(tmp_path, ROWS), {}))
    rows = [
        ScoredPhoto("set", "original", Sample(Path(name), Label(name.startswith("morph"))), score, "ok")
        for name, score in {"a": 0.2, "b": 0.4, "morph/m1": 0.1, "morph/m2": 0.9, "morph/m3": 0.9}.items()
    ]
    result = AttackPotentialResult.from_rows(potential, rows, UncalibratedThreshold(0.5, "given"))
    record = result.to_json()["attacks"]["morph"]
    assert record["errors"] == {"morphs": 2, "eer": 0.5, "apcer": 0.5}
    assert record["errors_on_fooling"] == {"morphs": 1, "eer": 1.0, "apcer": 1.0}
