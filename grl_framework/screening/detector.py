"""`Detector`: the Python API for scoring, calibrating and saving a trained detector."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from attrs import Factory, asdict, evolve, field, frozen

from grl_framework.errors import GrlError
from grl_framework.faces.decoding.decoder import Photo
from grl_framework.faces.duplicates import PhotoSet
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.metrics.threshold import Threshold
from grl_framework.plugin import Context
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Pixels
from grl_framework.plugin.registry import Registries
from grl_framework.screening.artifact.contents import DetectorFile, Provenance, StoredNetwork
from grl_framework.screening.artifact.storage import (
    find_detector,
    has_onnx_suffix,
    read_detector,
    write_detector,
)
from grl_framework.screening.calibration import iterate_pair_inputs, iterate_photo_inputs, run_calibration
from grl_framework.screening.calibration_check import CalibrationCheck, TrialSample
from grl_framework.screening.differential.pair_scorer import PairScorer, PhotoPair, validate_pairs
from grl_framework.screening.differential.stage import PairStage, PairThreshold
from grl_framework.screening.heat_maps import (
    HEAT_MAP_SIZE,
    EvidenceFunction,
    build_evidence_function,
    overlay_evidence,
)
from grl_framework.screening.photo_scorer import PhotoScorer, validate_photos
from grl_framework.screening.results import PairResult, Result
from grl_framework.screening.runtimes import check_device_exists, create_scorer
from grl_framework.screening.scorer import ExportableScorer, LogitScorer

_export_lock = threading.Lock()  # torch's exporter is not thread-safe


@frozen(eq=False)
class Detector:
    """A detector from `Detector.load`. It can be pickled, shared by threads and used after a fork."""

    pipeline: FacePipeline = field(repr=False)
    scorer: LogitScorer = field(repr=False)
    threshold: Threshold | None = None
    name: str = ""  # its path or bundled name, as given
    provenance: Provenance = field(default=Factory(Provenance), repr=False)
    network: StoredNetwork | None = field(default=None, repr=False)  # the stored form of `scorer`
    pair_stage: PairStage | None = field(default=None, repr=False)  # None if it scores single photos only
    morph_trial: CalibrationCheck | None = field(default=None, repr=False)  # the last check; not stored

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: str = "auto", registries: Registries | None = None
    ) -> Self:
        """Load a run directory, a detector file, a bundled name or an hf:// reference. No stored code runs.

        Only hf://OWNER/REPO[@REVISION] uses the network.
        `device` is auto, cpu, cuda or cuda:N. Raises `GrlError` if that GPU does not exist.
        """
        registries = registries or discover()
        file_path = find_detector(path)
        file = read_detector(file_path, registries)
        try:
            detector = cls.from_file(file, str(device), registries)
            check_device_exists(file.network, str(device))
        except GrlError as error:
            raise GrlError(f"{file_path}: {error}") from error
        return evolve(detector, name=str(path))

    @classmethod
    def from_file(cls, file: DetectorFile, device: str, registries: Registries) -> Self:
        """Build the scorer and the aligner of `file`."""
        scorer = create_scorer(file.network, device, registries)
        context = Context("cpu" if device == "auto" else device)
        pipeline = FacePipeline(file.faces, registries, context, file.aligner_networks)
        pipeline.get_aligner()  # raises now instead of at the first photo
        return cls(
            pipeline,
            scorer,
            threshold=file.threshold,
            provenance=file.provenance,
            network=file.network,
            pair_stage=file.pair_stage,
        )

    def to_file(self, with_graph: bool = False) -> DetectorFile:
        """Return what `save` stores. `with_graph` exports a network that has only weights to ONNX."""
        network = self._get_network()
        if with_graph and not network.graph and isinstance(self.scorer, ExportableScorer):
            with _export_lock:
                network = evolve(network, graph=self.scorer.export_graph(self.pipeline.faces.size))
        return DetectorFile(
            faces=self.pipeline.faces,
            aligner_package=self.pipeline.aligner_package,
            aligner_networks=self.pipeline.get_aligner_networks(),
            network=network,
            threshold=self.threshold,
            provenance=self.provenance,
            pair_stage=self.pair_stage,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write or replace `path`: an ONNX model if its suffix is .onnx, and otherwise safetensors."""
        write_detector(Path(path), self.to_file(with_graph=has_onnx_suffix(Path(path))))

    def describe(self) -> dict[str, Any]:
        """Return what `grl info --json` prints."""
        return {"name": self.name, **self.to_file().describe()}

    @cached_property
    def sha256(self) -> str:
        """The network's hexadecimal digest, which calibration does not change."""
        return self._get_network().compute_sha256()

    @cached_property
    def pair_sha256(self) -> str:
        """The hexadecimal digest of the network and the pair stage. Raises `GrlError` without that stage."""
        return self.get_pair_scorer().stage.compute_sha256(self.sha256)

    def score(self, photo: Photo) -> Result:
        """Score a path, a file's bytes, a binary file object, a PIL image, an RGB array or a tensor."""
        return self._get_photo_scorer().score(photo)

    def score_many(self, photos: Iterable[Photo]) -> Iterator[Result]:
        """Yield one result per photo, in order, using every core."""
        return self._get_photo_scorer().score_many(photos)

    def score_pair(self, document: Photo, reference: Photo) -> PairResult:
        """Score a document photo against a trusted photo of the person who presents it."""
        return self.get_pair_scorer().score(document, reference)

    def score_pairs(self, pairs: Iterable[PhotoPair]) -> Iterator[PairResult]:
        """Yield one result per (document, reference), in order, using every core."""
        return self.get_pair_scorer().score_many(pairs)

    def render_heat_map(self, result: Result | PairResult) -> Pixels:
        """Return `result.face` as uint8 RGB, (384, 384, 3), with the network's evidence of a morph in colour.

        There is no colour unless the document's score as a single photo is above `threshold`, or above 0.5
        without one. Raises `GrlError` if `result` has no face.
        """
        score = result.network_score if isinstance(result, PairResult) else result.score
        if result.face is None or score is None:
            raise GrlError(f"a result with the status {result.status!r} has no face for a heat map")
        if score <= (self.threshold.value if self.threshold else 0.5):
            return resize_image(result.face, HEAT_MAP_SIZE)
        return overlay_evidence(result.face, self._evidence_function(result.face), score)

    def calibrate(
        self,
        photos: Iterable[Photo],
        bpcer: float,
        on_result: Callable[[Photo, Result], None] | None = None,
        *,
        check: bool = True,
    ) -> Self:
        """Return a copy that flags at most the fraction `bpcer` of photos like these bona fide `photos`.

        Copies of a file count once, and unscored photos not at all. `on_result` receives each result. Raises
        `GrlError` if a photo trained the detector or, with `check`, if the threshold would miss most morphs.
        """
        calibration = run_calibration(
            iterate_photo_inputs(validate_photos(photos)),
            bpcer,
            pipeline=self.pipeline,
            score_located=self._get_photo_scorer().score_located,
            trained_on=self.provenance.trained_on,
            input_noun="photos",
            on_result=on_result,
            trial_sample=TrialSample(self.pipeline.faces, self.scorer) if check else None,
        )
        calibrated = self.replace_threshold(calibration.threshold, calibration.calibrated_on)
        return evolve(calibrated, morph_trial=calibration.check)

    def calibrate_pairs(
        self,
        pairs: Iterable[PhotoPair],
        bpcer: float,
        on_result: Callable[[PhotoPair, PairResult], None] | None = None,
        *,
        check: bool = True,
    ) -> Self:
        """Like `calibrate`, for bona fide (document, reference) `pairs` and the threshold for pairs.

        A document counts once. Pairs without a score or with the decision `different_person` do not count.
        """
        pair_scorer = self.get_pair_scorer()
        network_scale = pair_scorer.stage.settings.network_scale
        calibration = run_calibration(
            iterate_pair_inputs(validate_pairs(pairs)),
            bpcer,
            pipeline=self.pipeline,
            score_located=pair_scorer.score_located,
            trained_on=self.provenance.trained_on,
            input_noun="pairs",
            on_result=on_result,
            trial_sample=TrialSample(self.pipeline.faces, self.scorer, network_scale) if check else None,
        )
        threshold = PairThreshold(**asdict(calibration.threshold))
        return evolve(
            self,
            pair_stage=evolve(
                pair_scorer.stage, threshold=threshold, calibrated_on=calibration.calibrated_on
            ),
            provenance=evolve(self.provenance, card=self.provenance.card.drop_pair_threshold_rates()),
            morph_trial=calibration.check,
        )

    def replace_threshold(self, threshold: Threshold | None, calibrated_on: PhotoSet | None = None) -> Self:
        """Return a copy with this threshold for single photos, and without the rates at the previous one."""
        card = self.provenance.card.drop_threshold_rates()
        provenance = evolve(self.provenance, calibrated_on=calibrated_on or PhotoSet(), card=card)
        return evolve(self, threshold=threshold, provenance=provenance, morph_trial=None)

    def get_pair_scorer(self) -> PairScorer:
        """Return the scorer for pairs. Raises `GrlError` if this detector has no pair stage."""
        if self.pair_stage is None:
            raise GrlError(
                f"{self.name or 'this detector'} scores single photos only; for pairs, use a detector whose "
                "recipe has [differential], such as grl_open"
            )
        return PairScorer(self.pipeline, self.scorer, self.pair_stage)

    def _get_photo_scorer(self) -> PhotoScorer:
        return PhotoScorer(self.pipeline, self.scorer, self.threshold)

    def _get_network(self) -> StoredNetwork:
        if self.network is None:
            raise GrlError(f"{self.name or 'this detector'} has a custom scorer and no stored network")
        return self.network

    @cached_property
    def _evidence_function(self) -> EvidenceFunction:
        return build_evidence_function(self.to_file(with_graph=True).network.graph)
