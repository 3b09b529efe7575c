"""`nox -s bench [-- STEP...]`: times each step and its baseline in the same run."""

import os
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import (
    comparison,
    morph_sets,
    pairs,
    recognisers,
    scale,
    screening,
    service,
    steps,
    training_data,
)
from tests.benchmarks.timing import BenchmarkSkippedError

STEPS = {
    "align": screening.benchmark_alignment,
    "morph": steps.benchmark_morphing,
    "set": morph_sets.benchmark_morph_sets,
    "pairing": morph_sets.benchmark_pairing,
    "wct2": steps.benchmark_wct2,
    "score": screening.benchmark_scoring,
    "pairs": pairs.benchmark_pairs,
    "service": service.benchmark_service,
    "recognise": recognisers.benchmark_speed,
    "verify": recognisers.benchmark_accuracy,
    "train": steps.benchmark_training,
    "data": training_data.benchmark_training_data,
    "metrics": steps.benchmark_metrics,
    "compare": comparison.benchmark_comparison,
    "start": steps.benchmark_startup,
    "rows": scale.benchmark_manifest_rows,
    "memory": scale.benchmark_memory,
}

if __name__ == "__main__":
    if unknown_names := set(sys.argv[1:]) - set(STEPS):
        sys.exit(f"invalid steps {sorted(unknown_names)}; valid names: {', '.join(STEPS)}")
    for name in sys.argv[1:] or STEPS:
        with tempfile.TemporaryDirectory() as work_directory:
            os.environ["GRL_CACHE"] = str(Path(work_directory, "cache"))
            try:
                STEPS[name](Path(work_directory))
            except BenchmarkSkippedError as error:
                print(f"{name}: skipped: {error}")
