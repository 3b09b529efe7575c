"""Loads a scorer plugin or an external ONNX file for evaluation."""

from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path

from attrs import frozen

from grl_framework.errors import GrlError
from grl_framework.plugin import Context, Kind
from grl_framework.plugin.interfaces import Pixels, Scorer
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.loader import parse_options, parse_table
from grl_framework.recipe.schema import FacesConfig
from grl_framework.screening.artifact.storage import DETECTOR_FILE

_BATCH_SIZE = 16
_MIN_CROP_SIZE = 320  # pixels; conditions act on a crop of at least this size, whatever the scorer's


@frozen
class ExternalDetector:
    """A scorer without a threshold or provenance."""

    name: str
    scorer: Scorer
    faces: FacesConfig

    def score_faces(self, faces: Iterable[Pixels]) -> list[float]:
        """Return a score in [0, 1] for each uint8 RGB crop of `faces`."""
        scores: list[float] = []
        for batch in batched(faces, _BATCH_SIZE):
            batch_scores = [float(score) for score in self.scorer.score(list(batch))]
            if len(batch_scores) != len(batch) or not all(0 <= score <= 1 for score in batch_scores):
                raise GrlError(f"{self.name} must give one score in [0, 1] per face, and gave {batch_scores}")
            scores += batch_scores
        return scores


def load_external_detector(
    model: Path, options: Sequence[str], registries: Registries, context: Context
) -> ExternalDetector | None:
    """Load the scorer named `model`, or the ONNX file that `options` describe. Return None for neither."""
    # A directory without a detector may be the source of a scorer with the same name.
    is_stored_model = model.is_file() or (model / DETECTOR_FILE).is_file()
    if not is_stored_model and str(model) in {
        scorer_component.name for scorer_component in registries.list_components(Kind.SCORER)
    }:
        component, default_options = registries.get(Kind.SCORER, str(model)), {}
    elif not options:
        return None
    elif model.suffix.lower() == ".onnx":
        component, default_options = registries.get(Kind.SCORER, "onnx"), {"file": str(model)}
    else:
        valid_names = ", ".join(
            scorer_component.name for scorer_component in registries.list_components(Kind.SCORER)
        )
        raise GrlError(
            f"--option is for an ONNX file or a scorer ({valid_names}), not {model}"
            f"{registries.describe_broken_plugins()}"
        )
    scorer: Scorer = component.build(parse_options(component, options, registries, default_options), context)
    faces_table = {
        "size": scorer.size,
        "crop_size": max(scorer.size, _MIN_CROP_SIZE),
        "eye_distance": scorer.eye_distance,
    }
    name = " ".join([model.name, *options])
    return ExternalDetector(name, scorer, parse_table(faces_table, FacesConfig, registries, model.name))
