"""A bootstrap that resamples subjects, because the photos of one subject are correlated."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from attrs import frozen

from grl_framework.evaluation.scores.table import ScoreColumns
from grl_framework.evaluation.statistics.resampling_units import NO_UNIT, build_resampling_units
from grl_framework.metrics.detection import compute_curve_metrics
from grl_framework.metrics.distributions import compute_normal_quantiles
from grl_framework.metrics.roc import Array, accumulate_error_rates, assign_roc_vertices

REPLICATE_COUNT = 1000
MAX_EXACT_ROWS = 20_000  # above this, subjects are resampled in blocks and curves are decimated
_SEED = 0
_MAX_WEIGHTS_PER_BATCH = 2_000_000  # rows × replicates, which bounds the memory
_MAX_ENTRIES_PER_CHUNK = 100_000  # small enough for the CPU's cache
_BLOCK_COUNT, _BLOCK_REPLICATE_COUNT = 256, 300
_CURVE_DECIMATION_STEP = 0.01  # between retained vertices, in normal deviates of BPCER minus those of APCER


@frozen(eq=False)
class _VertexCounts:
    """A sparse matrix of row counts, shaped (ROC vertex, unit pair), with its entries sorted by vertex."""

    vertex_count: int
    vertices: Array  # those that have an entry
    starts: Array  # the index of the first entry of each of `vertices`
    pair_indices: Array  # per entry
    counts: Array  # per entry

    @classmethod
    def from_rows(cls, vertices: Array, pair_indices: Array, vertex_count: int, pair_count: int) -> Self:
        codes, counts = np.unique(vertices * pair_count + pair_indices, return_counts=True)
        occupied_vertices, starts = np.unique(codes // pair_count, return_index=True)
        return cls(vertex_count, occupied_vertices, starts, codes % pair_count, counts.astype(np.float64))

    def sum_weights(self, weights: Array) -> Array:
        """Return the sums (vertex, replicate) of `weights`, which is shaped (replicate, unit pair)."""
        sums = np.zeros((self.vertex_count, len(weights)))
        chunk_size = max(1, _MAX_ENTRIES_PER_CHUNK // len(self.counts))
        for start in range(0, len(weights), chunk_size):
            chunk = slice(start, start + chunk_size)
            entries = weights[chunk].take(self.pair_indices, axis=1)
            entries *= self.counts
            sums[self.vertices, chunk] = np.add.reduceat(entries, self.starts, axis=1).T
        return sums


@frozen(eq=False)
class _RocAccumulator:
    """Computes the metrics of one run and selection under resampling weights."""

    bona_fide: _VertexCounts
    morph: _VertexCounts
    correction: Array  # each metric on the full curve minus on the decimated one

    def compute_metrics(self, weights: Array) -> Array:
        with np.errstate(invalid="ignore"):
            bpcer, apcer = accumulate_error_rates(
                self.bona_fide.sum_weights(weights), self.morph.sum_weights(weights)
            )
            metrics = (compute_curve_metrics(bpcer, apcer) + self.correction).clip(0, 1)
        return np.where(np.isnan(bpcer[0] + apcer[0]), np.nan, metrics)


class Resampler:
    """Resamples one set of photos under the scores of one or more runs.

    Each array of `run_scores` is as long as `columns`, and each of `selections` holds indices of scored rows.
    Results are shaped (run, selection, metric, replicate). All runs and selections share each replicate, so
    they can be averaged and subtracted. A replicate that lacks a class is NaN.
    """

    def __init__(
        self, columns: ScoreColumns, run_scores: Sequence[Array], selections: Sequence[Array]
    ) -> None:
        membership = np.zeros((len(selections), len(columns.score)), bool)
        for is_member, selection in zip(membership, selections, strict=True):
            is_member[selection] = True
        rows = np.flatnonzero(membership.any(axis=0))
        # Sorting by mean score makes the result independent of the order of files and rows.
        rows = rows[np.argsort(sum(scores[rows] / len(run_scores) for scores in run_scores), kind="stable")]
        membership, is_morph = membership[:, rows], columns.is_morph[rows]
        units = build_resampling_units(columns, rows)
        # Resampling cannot estimate the variance of a class with one subject or one parent pair.
        self._has_single_unit = [
            any(
                np.ptp(units.first[mask]) == np.ptp(units.second[mask]) == 0
                for mask in (is_member & is_morph, is_member & ~is_morph)
            )
            for is_member in membership
        ]
        self._rng = np.random.default_rng(_SEED)
        self._is_large = len(rows) > MAX_EXACT_ROWS
        if self._is_large:
            units = units.merge_into_blocks(_BLOCK_COUNT, self._rng)
        self._stratum_sizes = units.stratum_sizes
        self._first, self._second, pair_indices = units.find_unique_pairs()
        self._batch_size = max(1, _MAX_WEIGHTS_PER_BATCH // min(len(rows), MAX_EXACT_ROWS))
        self._accumulators = []
        for scores in run_scores:
            order = np.argsort(scores[rows])
            sorted_selections = [order[is_member[order]] for is_member in membership]
            self._accumulators.append(
                [
                    self._build_accumulator(scores[rows[indices]], is_morph[indices], pair_indices[indices])
                    for indices in sorted_selections
                ]
            )

    @property
    def unit_count(self) -> int:
        return sum(self._stratum_sizes)

    def resample_subjects(self, replicate_count: int = REPLICATE_COUNT) -> Array:
        """Resample subjects with replacement. A morph's weight is the product of its parents' counts."""

        def sample_weights(batch_size: int) -> Array:
            counts = sample_unit_counts(self._stratum_sizes, batch_size, self._rng)
            return np.asarray(counts[self._first] * counts[self._second])

        return self._compute_replicates(sample_weights, replicate_count)

    def resample_parent_pairs(self, replicate_count: int) -> Array | None:
        """Resample only parent pairs; other rows keep the weight 1. Return None without parent pairs."""
        is_pair = self._second != NO_UNIT

        def sample_weights(batch_size: int) -> Array:
            counts = sample_unit_counts([int(is_pair.sum())], batch_size, self._rng)
            return np.asarray(counts[np.where(is_pair, is_pair.cumsum() - 1, NO_UNIT)])

        return self._compute_replicates(sample_weights, replicate_count) if is_pair.any() else None

    def _compute_replicates(self, sample_weights: Callable[[int], Array], replicate_count: int) -> Array:
        if self._is_large:
            replicate_count = min(replicate_count, _BLOCK_REPLICATE_COUNT)
        batches = []
        for start in range(0, replicate_count, self._batch_size):
            weights = sample_weights(min(self._batch_size, replicate_count - start)).T.copy()
            batches.append(
                [[accumulator.compute_metrics(weights) for accumulator in run] for run in self._accumulators]
            )
        replicates: Array = np.concatenate(batches, axis=-1)
        replicates[:, self._has_single_unit] = np.nan
        return replicates

    def _build_accumulator(
        self, sorted_scores: Array, is_morph: Array, pair_indices: Array
    ) -> _RocAccumulator:
        vertices, class_masks = assign_roc_vertices(sorted_scores, is_morph), (~is_morph, is_morph)
        correction = np.zeros(1)
        if self._is_large:
            bpcer, apcer = accumulate_error_rates(
                *(np.bincount(vertices, mask)[:, None] for mask in class_masks)
            )
            deviates = compute_normal_quantiles(np.clip([bpcer[:, 0], apcer[:, 0]], 1e-9, 1 - 1e-9))
            segments = (deviates[0] - deviates[1]) // _CURVE_DECIMATION_STEP
            # Both ends of a segment boundary are retained, so that a tie is not merged with its neighbours.
            is_boundary = segments[1:] != segments[:-1]
            retained = np.flatnonzero(np.r_[True, is_boundary[:-1] | is_boundary[1:], True])
            vertices = np.searchsorted(retained, np.arange(len(bpcer)))[vertices]
            decimated_metrics = compute_curve_metrics(bpcer[retained], apcer[retained])
            correction = compute_curve_metrics(bpcer, apcer) - decimated_metrics
        bona_fide, morph = (
            _VertexCounts.from_rows(vertices[mask], pair_indices[mask], vertices[0] + 1, len(self._first))
            for mask in class_masks
        )
        return _RocAccumulator(bona_fide, morph, correction)


def bootstrap_metrics(
    columns: ScoreColumns, selections: Sequence[Array], replicate_count: int = REPLICATE_COUNT
) -> Array:
    """Return the replicates of `columns.score`, shaped (selection, metric, replicate)."""
    return np.asarray(Resampler(columns, [columns.score], selections).resample_subjects(replicate_count)[0])


def sample_unit_counts(stratum_sizes: Sequence[int], replicate_count: int, rng: np.random.Generator) -> Array:
    """Return how often each unit is drawn, shaped (unit + 1, replicate). The last row, for NO_UNIT, is 1."""
    counts = []
    for size in stratum_sizes:
        indices = rng.integers(size, size=(size, replicate_count)) * replicate_count
        indices += np.arange(replicate_count)
        counts.append(np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape))
    return np.concatenate([*counts, np.ones((1, replicate_count))], dtype=np.float64)
