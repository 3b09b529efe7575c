"""Stage 4: export the trained network as a detector."""

from attrs import evolve

from grl_framework.errors import GrlError
from grl_framework.faces.duplicates import PhotoSet
from grl_framework.model.export import export_graph
from grl_framework.model.network import InferenceNetwork
from grl_framework.model.quantisation import quantise_graph
from grl_framework.model.state_dict import get_state_dict
from grl_framework.recipe.parser import to_tables
from grl_framework.runs.context import RunContext
from grl_framework.runs.model_card import build_model_card
from grl_framework.runs.stages.audit import AuditedData
from grl_framework.screening.artifact.contents import DetectorFile, Provenance, StoredNetwork
from grl_framework.screening.detector import Detector
from grl_framework.screening.differential.stage import PairStage


def deploy_network(
    run: RunContext, network: InferenceNetwork, audited: AuditedData, start: DetectorFile | None
) -> Detector:
    """Return an unsaved detector without a threshold, in the precision of `evaluation.deploy`.

    It inherits the training photos of `start`, and its pair stage unless the recipe fits a new one.
    """
    trained_on = audited.audit.build_training_photo_set()
    pair_stage = _inherit_pair_stage(run, start)
    file = DetectorFile(
        faces=run.recipe.faces,
        aligner_package=run.face_cache.pipeline.aligner_package,
        aligner_networks=run.face_cache.pipeline.get_aligner_networks(),
        network=_export_network(run, network),
        provenance=Provenance(
            trained_on=trained_on | start.provenance.trained_on if start else trained_on,
            card=build_model_card(run, audited.audit, start, inherits_pair_stage=pair_stage is not None),
        ),
        pair_stage=pair_stage,
    )
    return _create_detector(run, file)


def share_detector(run: RunContext, detector: Detector | None) -> Detector:
    """Return the main process's `detector` in every process. The others pass None."""
    file = run.distributed.broadcast_object(detector.to_file() if detector else None)
    assert file is not None
    return detector or _create_detector(run, file)


def load_run_detector(run: RunContext, audited: AuditedData) -> Detector | None:
    """Return the run directory's detector, if it has one. Every process calls this.

    The user may have calibrated it since the run, so this raises `GrlError` if that used test photos.
    """
    if not run.distributed.broadcast_object(run.detector_path.exists()):
        return None
    detector = Detector.load(run.directory, run.context.device, run.registries)
    leaked = audited.audit.find_known_test_photos(detector.provenance.calibrated_on)
    if detector.pair_stage:
        leaked += audited.find_known_pair_photos(detector.pair_stage.calibrated_on)
    if leaked:
        raise GrlError(
            f"{len(leaked)} test photos, such as {leaked[0]}, have since set a threshold of the detector in "
            f"{run.directory}, so they cannot test it. The run's results are kept"
        )
    return evolve(detector, name=run.directory.resolve().name)


def _create_detector(run: RunContext, file: DetectorFile) -> Detector:
    detector = Detector.from_file(file, run.context.device, run.registries)
    return evolve(detector, name=run.directory.resolve().name)


def _export_network(run: RunContext, network: InferenceNetwork) -> StoredNetwork:
    recipe = run.recipe
    stored = StoredNetwork(
        backbone=to_tables(recipe.backbone),
        package=run.registries.get(recipe.backbone.kind, recipe.backbone.use).provider.partition(":")[0],
        texture=recipe.texture if network.texture_expert else None,
        mirror_average=network.mirror_average,
        weights=get_state_dict(network),
    )
    try:
        graph = export_graph(network, recipe.faces.size)
    except GrlError as error:
        run.progress.log_info(f"The detector will need torch, and stays in float32, because {error}")
        return stored
    if recipe.evaluation.deploy == "int8":
        return evolve(stored, graph=quantise_graph(graph), precision="int8")
    return evolve(stored, graph=graph)


def _inherit_pair_stage(run: RunContext, start: DetectorFile | None) -> PairStage | None:
    """The identity model does not depend on the network. The threshold for pairs does, so it is dropped."""
    if not (start and start.pair_stage) or run.recipe.differential.enabled or start.faces != run.recipe.faces:
        return None
    run.progress.log_info(
        "The pair stage of training.start_from is kept without its threshold. "
        "Set one with grl calibrate --pairs."
    )
    return evolve(start.pair_stage, threshold=None, calibrated_on=PhotoSet())
