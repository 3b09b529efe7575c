"""Score files in the format of Ferrara et al. (2022): per recogniser, the rows `morph subject score...`."""

import csv
import glob
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from attrs import evolve

from grl_framework.errors import GrlError, suggest_name
from grl_framework.evaluation.attack_potential.metrics import (
    ProbeScores,
    RecogniserOperatingPoint,
    RecogniserScores,
)
from grl_framework.evaluation.scores.reader import parse_scores
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.csv_header import MAX_TABLE_MB, normalise_identifier
from grl_framework.fileio.csv_rows import MAX_COLUMNS, split_line, split_rows
from grl_framework.fileio.csv_table import Table
from grl_framework.fileio.paths import sanitise_file_name
from grl_framework.fileio.reading import read_text
from grl_framework.fileio.text import casefold_text, escape_csv_cell
from grl_framework.metrics.roc import Array
from grl_framework.plugin.attack_names import UNNAMED_ATTACK

RECOGNISER_INFO_FILE = "FRS_Info.json"
_SCORE_FILE_SUFFIXES = (".txt", ".tsv", ".csv")
_MAX_PREAMBLE_LINES = 50
_NUMBER_PATTERN = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)

_MISSING_FNMR_WARNING = "RMMR needs each recogniser's false non-match rate: --fnmr NAME=RATE."

type _Attempt = tuple[str, str, str]  # attack, morph and contributor


def read_probe_scores(directory: Path, fnmr: Mapping[str, float]) -> ProbeScores:
    """Read the score files in `directory`, or in one subdirectory per attack.

    `FRS_Info.json` is in `directory` or its parent. `fnmr` maps a recogniser to its false non-match rate.
    """
    if not directory.is_dir():
        raise GrlError(
            f"--scores {directory}: expected a directory with {RECOGNISER_INFO_FILE} and the score files"
        )
    points = _read_recogniser_info(directory)
    for name, rate in fnmr.items():
        if name not in points:
            raise GrlError(
                f"--fnmr {name}: {RECOGNISER_INFO_FILE} has no such recogniser; {suggest_name(name, points)}"
            )
        points[name] = evolve(points[name], fnmr=rate)
    attack_directories = [
        attack_directory
        for attack_directory in [directory, *sorted(directory.glob("[!.]*/"))]
        if _find_score_files(attack_directory, points)
    ]
    attack_directories = (
        [directory] if directory in attack_directories or not attack_directories else attack_directories
    )
    attempts: dict[_Attempt, int] = {}
    parts: dict[str, list[tuple[Array, Array]]] = {name: [] for name in points}
    for attack_directory in attack_directories:
        files, attack = (
            _find_score_files(attack_directory, points),
            UNNAMED_ATTACK if attack_directory == directory else attack_directory.name,
        )
        if missing := [name for name in points if name not in files]:
            raise GrlError(
                f"{attack_directory}: no {missing[0]}.txt, though {RECOGNISER_INFO_FILE} lists {missing[0]}"
            )
        first_file: tuple[Path, list[tuple[str, str]]] | None = None
        for name, path in files.items():
            rows, scores, row_indices = _read_scores(path)
            first_file = first_file or (path, rows)
            if unmatched_rows := set(rows) ^ set(first_file[1]):
                morph, subject = min(unmatched_rows)
                raise GrlError(f"{morph} {subject} has a row in only one of {first_file[0]} and {path}")
            attempt_indices = np.array([attempts.setdefault((attack, *row), len(attempts)) for row in rows])
            parts[name].append((scores, attempt_indices[row_indices]))
    morphs: dict[tuple[str, str], int] = {}
    morph_indices = np.array([morphs.setdefault(attempt[:2], len(morphs)) for attempt in attempts])
    return ProbeScores(
        [f"{attack}/{morph}" for attack, morph in morphs],
        [attack for attack, _ in morphs],
        morph_indices,
        [contributor for *_, contributor in attempts],
        {
            name: RecogniserScores(points[name], *map(np.concatenate, zip(*recogniser_parts, strict=True)))
            for name, recogniser_parts in parts.items()
        },
        [_MISSING_FNMR_WARNING] if len(fnmr) < len(points) else [],
    )


def list_score_file_patterns(recogniser_names: Iterable[str]) -> list[str]:
    """Return glob patterns for the files that `write_probe_scores` writes or that would shadow them."""
    file_names = [f"{glob.escape(name)}.txt" for name in recogniser_names]
    return [RECOGNISER_INFO_FILE, *file_names, *(f"*/{name}" for name in file_names)]


def write_probe_scores(directory: Path, scores: ProbeScores) -> list[Path]:
    """Write `FRS_Info.json` and one subdirectory per attack into `directory`, and return the files' paths."""
    directory_names: dict[str, str] = {}
    for attack in dict.fromkeys(scores.attacks):
        name = sanitise_file_name(attack)
        is_taken = name in directory_names.values()
        directory_names[attack] = f"{name}-{len(directory_names)}" if is_taken else name
    buffers: defaultdict[Path, io.StringIO] = defaultdict(io.StringIO)
    for name, recogniser in scores.recognisers.items():
        rows = np.split(recogniser.scores, np.bincount(recogniser.attempt_indices).cumsum()[:-1])
        for morph_index, contributor, row in zip(
            scores.morph_indices, scores.contributors, rows, strict=True
        ):
            buffer = buffers[directory / directory_names[scores.attacks[morph_index]] / f"{name}.txt"]
            cells = [escape_csv_cell(scores.morphs[morph_index]), escape_csv_cell(contributor), *row.tolist()]
            csv.writer(buffer, delimiter="\t", lineterminator="\n").writerow(cells)
    info = {
        name: [recogniser.operating_point.threshold, recogniser.operating_point.is_similarity]
        for name, recogniser in scores.recognisers.items()
    }
    buffers[directory / RECOGNISER_INFO_FILE].write(json.dumps(info) + "\n")
    for path, buffer in buffers.items():
        with replacing(path) as temporary_path:
            temporary_path.write_bytes(buffer.getvalue().encode(errors="backslashreplace"))
    return list(buffers)


def _read_recogniser_info(directory: Path) -> dict[str, RecogniserOperatingPoint]:
    candidates = [
        directory / RECOGNISER_INFO_FILE,
        *directory.glob("*"),
        directory.resolve().parent / RECOGNISER_INFO_FILE,
    ]
    path = next(
        (
            candidate
            for candidate in candidates
            if casefold_text(candidate.name) == casefold_text(RECOGNISER_INFO_FILE) and candidate.is_file()
        ),
        None,
    )
    expected = (
        'each recogniser\'s threshold and whether its scores are similarities: {"ArcFace": [0.49, false]}'
    )
    if path is None:
        raise GrlError(f"{directory}: no {RECOGNISER_INFO_FILE}, which gives {expected}")
    try:
        info = json.loads(read_text(path, 1), parse_int=float)
    except (ValueError, RecursionError) as error:
        raise GrlError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(info, dict) or not info:
        raise GrlError(f"{path}: expected {expected}")
    points = {}
    for name, entry in info.items():
        match entry:
            case [float(threshold), bool(is_similarity)] if math.isfinite(threshold):
                points[name] = RecogniserOperatingPoint(threshold, is_similarity)
            case _:
                raise GrlError(f"{path}: {name} is {json.dumps(entry)[:60]}; expected {expected}")
    return points


def _find_score_files(directory: Path, names: Mapping[str, object]) -> dict[str, Path]:
    files = {}
    for name in names:
        expected_names = [casefold_text(name + suffix) for suffix in _SCORE_FILE_SUFFIXES]
        paths = sorted(path for path in directory.glob("*") if casefold_text(path.name) in expected_names)
        if len(paths) > 1:
            raise GrlError(f"{paths[0]} and {paths[1].name} could both hold {name}'s scores; remove one")
        if paths:
            files[name] = paths[0]
    return files


def _read_scores(path: Path) -> tuple[list[tuple[str, str]], Array, Array]:
    """Return each row's morph and contributor, all scores, and each score's row index."""
    columns, lines = _read_columns(path)
    names = Table(path, lines, {"morph": columns[0], "subject": columns[1]})
    rows = list(zip(*(map(normalise_identifier, names.cells(column)) for column in names.names), strict=True))
    cells = np.array(columns[2:], object)
    has_score = cells != ""
    rows_by_morph: dict[str, dict[str, int]] = {}
    for row, (morph, subject) in enumerate(rows):
        if not (morph and subject and has_score[0, row]):
            raise names.error(row, "expected a morph, a contributor and at least one score")
        if (first_row := rows_by_morph.setdefault(morph, {}).setdefault(subject, row)) != row:
            raise names.error(row, f"{morph} {subject} is on line {lines[first_row]} too")
    if (has_gap := (has_score[1:] & ~has_score[:-1]).any(axis=0)).any():
        raise names.error(int(has_gap.argmax()), "a score is missing between two others")
    for morph, subject_rows in rows_by_morph.items():
        if len(subject_rows) < 2:
            raise names.error(
                min(subject_rows.values()), f"{morph} has this row only, and needs one for each contributor"
            )
    row_indices = has_score.nonzero()[1]
    scores = Table(path, np.array(lines)[row_indices].tolist(), {"score": cells[has_score].tolist()})
    return rows, parse_scores(scores), row_indices


def _read_columns(path: Path) -> tuple[list[list[str]], Sequence[int]]:
    """Return the columns and line numbers from the first data row on, skipping any title or header."""
    lines = re.split(r"\r\n?|\n", read_text(path, MAX_TABLE_MB))
    head = [line.strip(" ") for line in lines[:_MAX_PREAMBLE_LINES]]
    # The comma is tried late, because it may be the decimal mark in a file with another separator.
    rows = (
        (index, separator, split_line(line, separator))
        for index, line in enumerate(head)
        for separator in "\t;|, "
    )
    for start, separator, cells in rows:
        scores = [cell for cell in cells[2:] if cell]
        if scores and all(map(_NUMBER_PATTERN.fullmatch, scores)):
            # An invalid data row above this one must raise its error, and not be skipped as a title.
            start = next(
                (index for index in range(start) if _is_data_row(split_line(head[index], separator), cells)),
                start,
            )
            width = min(max(line.count(separator) for line in lines) + 1, MAX_COLUMNS)
            return split_rows(path, "\n".join(lines[start:]), separator, ["\0"] * width, start + 1)
    raise GrlError(f"{path}: no row of the form `morph subject score...`; line 1 reads {lines[0][:80]!r}")


def _is_data_row(cells: Sequence[str], valid_row: Sequence[str]) -> bool:
    return len(cells) > 2 and (
        cells[0] == valid_row[0] or (bool(cells[1]) and bool(re.search(r"\d", cells[0])))
    )
