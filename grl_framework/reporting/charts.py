"""Charts. In a report they are SVG with an HTML legend, because a browser has fonts for every script."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import frozen

from grl_framework.evaluation.det_curves import DetCurve
from grl_framework.evaluation.results import ConditionResult
from grl_framework.fileio.text import escape_unprintable
from grl_framework.metrics.distributions import compute_normal_quantiles
from grl_framework.metrics.roc import Array
from grl_framework.metrics.threshold import AnyThreshold
from grl_framework.screening.differential.fusion import score_to_logit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SERIES_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#6a3d9a",
    "#8c510a",
    "#6b8e23",
)
_BONA_FIDE_COLOUR, _TEXT_COLOUR, _GRID_COLOUR = "#b6bfcc", "#3d4757", "#e6e9ef"
_DET_TICKS = np.array([0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95]) / 100
_CURVE_POINT_COUNT = 300
_TRAINING_PANELS = {  # every other key of the log is a loss
    "Validation D-EER": "validation_eer",
    "Worst validation set's D-EER": "validation_worst_eer",
    "Validation AUC": "validation_auc",
    "Discriminator accuracy": "discriminator_accuracy",
    "Gradient norm": "gradient_norm",
    "Learning rate": "learning_rate",
}
DET_FILE_FORMATS = ("pdf", "svg")


@frozen
class Chart:
    """An SVG image as a data URI."""

    title: str
    uri: str
    legend: Sequence[tuple[str, str]] = ()  # name and colour


def has_matplotlib() -> bool:
    """Return whether the other functions here can run. A screening install may lack matplotlib."""
    return find_spec("matplotlib") is not None


def plot_det_chart(curves: Sequence[DetCurve]) -> Chart:
    """Return `curves` on normal deviate axes."""
    axes, legend = _plot_det_axes(curves, (5.4, 4.0))
    return Chart("DET curves", _to_data_uri(axes), legend)


def render_det_files(curves: Sequence[DetCurve]) -> dict[str, bytes]:
    """Return the plot of `curves` with a legend, keyed by `DET_FILE_FORMATS`."""
    from matplotlib.lines import Line2D

    axes, legend = _plot_det_axes(curves, (4.2, 4.0))
    keys = [
        Line2D([], [], color=colour, linestyle=_get_line_style(index))
        for index, (_, colour) in enumerate(legend)
    ]
    # A long legend is outside the axes, so that it hides no curve.
    is_short = len(legend) <= 4 and max(len(name) for name, _ in legend) <= 20
    legend_artist = axes.legend(
        keys,
        [escape_unprintable(name) for name, _ in legend],
        loc="upper right" if is_short else "upper left",
        bbox_to_anchor=(1, 1),
        fontsize=9,
        edgecolor=_GRID_COLOUR,
    )
    for text in legend_artist.get_texts():
        text.set_parse_math(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return {
            file_format: _render_figure(axes, file_format, bbox_inches="tight")
            for file_format in DET_FILE_FORMATS
        }


def _plot_det_axes(
    curves: Sequence[DetCurve], size: tuple[float, float]
) -> tuple[Axes, list[tuple[str, str]]]:
    axes = _create_axes("APCER: morphs missed (%)", "BPCER: bona fide flagged (%)", size)
    names = list(dict.fromkeys(curve.name for curve in curves))
    legend = list(zip(names, cycle(_SERIES_COLOURS)))

    def to_normal_deviates(rates: Array | float) -> Array:
        """Clip rates outside the axes, including 0, to the edge."""
        return compute_normal_quantiles(np.clip(rates, _DET_TICKS[0], _DET_TICKS[-1]))

    ticks, labels = to_normal_deviates(_DET_TICKS), [f"{100 * tick:g}" for tick in _DET_TICKS]
    axes.plot(ticks, ticks, color=_BONA_FIDE_COLOUR, linewidth=1, linestyle=":")
    for curve in curves:
        index = names.index(curve.name)
        colour = legend[index][1]
        # Ties are straight ROC segments, which are curved on these axes and so need interpolation.
        positions = curve.bpcer + 1 - curve.apcer
        dense_positions = np.union1d(positions, np.linspace(0, 2, _CURVE_POINT_COUNT))
        points = (
            to_normal_deviates(np.interp(dense_positions, positions, rates))
            for rates in (curve.apcer, curve.bpcer)
        )
        axes.plot(
            *points, color=colour, linewidth=1.1 if curve.run_name else 1.6, linestyle=_get_line_style(index)
        )
        if rates := curve.at_threshold:
            axes.plot(
                to_normal_deviates(rates.apcer),
                to_normal_deviates(rates.bpcer),
                "o",
                color=colour,
                markeredgecolor="white",
                zorder=3,
            )
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.margins(0.02)
    return axes, legend


def _get_line_style(index: int) -> Any:
    """Change the style each time that the colours repeat."""
    return ("-", "--", "-.")[index // len(_SERIES_COLOURS) % 3]


def plot_score_histogram(result: ConditionResult, threshold: AnyThreshold | None) -> Chart:
    """Return the score distributions of the bona fide photos and of each attack."""
    bona_fide = (result.pooled or result.attacks[result.worst_attack]).bona_fide_scores
    series = [bona_fide, *(attack.morph_scores for attack in result.attacks.values())]
    thresholds = np.array([threshold.value] if threshold else [])
    all_scores = np.concatenate([*series, thresholds])
    # Probabilities concentrate near 0 and 1, so they are plotted as log-odds.
    uses_log_odds = all_scores.min() >= 0 and all_scores.max() <= 1

    def to_axis_values(scores: Array) -> Array:
        return score_to_logit(scores) if uses_log_odds else scores

    axes = _create_axes(
        "Log-odds of the score (0 is a score of 0.5)" if uses_log_odds else "Score", "Fraction of photos (%)"
    )
    low, high = to_axis_values(all_scores).min(), to_axis_values(all_scores).max()
    edges = np.linspace(low, high, 29) if high - low > 1e-9 else np.linspace(low - 1, high + 1, 30)
    legend = [("bona fide", _BONA_FIDE_COLOUR), *zip(result.attacks, cycle(_SERIES_COLOURS))]
    for scores, (_, colour) in zip(series, legend, strict=True):
        percentages = 100 * np.histogram(to_axis_values(scores), edges)[0] / len(scores)
        is_filled = scores is bona_fide
        axes.stairs(percentages, edges, color=colour, fill=is_filled, linewidth=0 if is_filled else 1.5)
    if threshold:
        axes.axvline(to_axis_values(thresholds)[0], color=_TEXT_COLOUR, linewidth=1.2, linestyle="--")
    return Chart("Scores", _to_data_uri(axes), legend)


def plot_training_charts(log: Sequence[Mapping[str, float]]) -> list[Chart]:
    """Return one chart of the losses in the rows of `training.jsonl`, and one for each other metric."""
    keys = [key for key in dict.fromkeys(key for row in log for key in row) if key != "step"]
    panels = {"Losses": [key for key in keys if key not in _TRAINING_PANELS.values()]}
    panels |= {title: [key] for title, key in _TRAINING_PANELS.items() if key in keys}
    return [_plot_training_chart(title, names, log) for title, names in panels.items() if names]


def _plot_training_chart(title: str, keys: Sequence[str], log: Sequence[Mapping[str, float]]) -> Chart:
    from matplotlib.ticker import MaxNLocator

    axes = _create_axes("Step", "", size=(3.6, 2.5), left=0.17)
    legend = list(zip(keys, cycle(_SERIES_COLOURS)))
    for key, colour in legend:
        points = np.array([(row["step"], row[key]) for row in log if key in row], np.float64)
        if len(points) > _CURVE_POINT_COUNT:
            points = np.array([part.mean(axis=0) for part in np.array_split(points, _CURVE_POINT_COUNT)])
        axes.plot(*points.T, color=colour, linewidth=1.3, marker="." if len(points) < 30 else "")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter("{x:.4g}")
    return Chart(title, _to_data_uri(axes), legend if title == "Losses" else ())


def _create_axes(
    x_label: str, y_label: str, size: tuple[float, float] = (5.4, 4.0), left: float = 0.11
) -> Axes:
    from matplotlib.figure import Figure

    # Fixed margins: a layout engine would draw each chart twice.
    bottom = 0.5 / size[1]
    axes = Figure(figsize=size).add_axes((left, bottom, 0.97 - left, 0.97 - bottom))
    axes.set_xlabel(x_label, color=_TEXT_COLOUR, fontsize=9.5)
    axes.set_ylabel(y_label, color=_TEXT_COLOUR, fontsize=9.5)
    axes.tick_params(length=0, labelsize=9, labelcolor=_TEXT_COLOUR, pad=5)
    axes.grid(color=_GRID_COLOUR, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    return axes


def _to_data_uri(axes: Axes) -> str:
    return (
        "data:image/svg+xml;base64,"
        + base64.b64encode(_render_figure(axes, "svg", transparent=True)).decode()
    )


def _render_figure(axes: Axes, file_format: str, **options: Any) -> bytes:
    """Return reproducible bytes, with selectable text and TrueType fonts."""
    import matplotlib
    from matplotlib.figure import Figure

    file = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "grl", "pdf.fonttype": 42}):
        metadata = {"Date" if file_format == "svg" else "CreationDate": None}
        axes.figure.savefig(file, format=file_format, metadata=metadata, **options)
    return file.getvalue()
