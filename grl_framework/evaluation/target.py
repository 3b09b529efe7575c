"""The detector under evaluation."""

from collections.abc import Mapping
from functools import partial
from typing import Self

from attrs import Factory, evolve, frozen

from grl_framework.evaluation.protocol.trials import FaceScoringFunction
from grl_framework.evaluation.results import DetectorInfo
from grl_framework.metrics.threshold import Threshold
from grl_framework.recipe.schema import FacesConfig
from grl_framework.screening.artifact.contents import Provenance
from grl_framework.screening.detector import Detector
from grl_framework.screening.differential.pair_scorer import PairScorer
from grl_framework.screening.scorer import score_faces


@frozen
class EvaluationTarget:
    """The parts of a grl detector or an external scorer that an evaluation uses."""

    detector_info: DetectorInfo
    faces: FacesConfig
    score_faces: FaceScoringFunction
    threshold: Threshold | None = None
    provenance: Provenance = Factory(Provenance)
    aligner_networks: Mapping[str, bytes] = Factory(dict)
    pair_scorer: PairScorer | None = None  # if set, every evaluation set must list pairs

    @classmethod
    def from_detector(cls, detector: Detector, variant: str = "") -> Self:
        """Return the target for single photos. `variant` is the detector's variant in a study."""
        sha256 = detector.network.compute_sha256() if detector.network else ""
        return cls(
            detector_info=DetectorInfo(detector.name, sha256, variant),
            faces=detector.pipeline.faces,
            score_faces=partial(score_faces, detector.scorer),
            threshold=detector.threshold,
            provenance=detector.provenance,
            aligner_networks=detector.pipeline.get_aligner_networks(),
        )

    @classmethod
    def from_pair_stage(cls, detector: Detector, variant: str = "") -> Self:
        """Return the target for pairs, with the pair stage's digest, threshold and calibration photos."""
        target, pair_scorer = cls.from_detector(detector, variant), detector.get_pair_scorer()
        stage = pair_scorer.stage
        sha256 = stage.compute_sha256(target.detector_info.sha256)
        return evolve(
            target,
            detector_info=evolve(target.detector_info, sha256=sha256),
            threshold=stage.threshold,
            provenance=evolve(target.provenance, calibrated_on=stage.calibrated_on),
            pair_scorer=pair_scorer,
        )
