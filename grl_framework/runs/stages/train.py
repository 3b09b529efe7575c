"""Stage 3: train the network, from pretrained weights or from `training.start_from`."""

from attrs import evolve

from grl_framework.errors import GrlError
from grl_framework.fileio.paths import expand_user_path
from grl_framework.model.network import InferenceNetwork
from grl_framework.model.state_dict import get_state_dict
from grl_framework.model.texture import TextureExpert
from grl_framework.model.weight_recovery import load_graph_weights
from grl_framework.runs.context import RunContext
from grl_framework.runs.stages.audit import AuditedData
from grl_framework.runs.stages.prepare import PreparedData
from grl_framework.screening.artifact.contents import DetectorFile, StoredNetwork
from grl_framework.screening.artifact.storage import find_detector, read_detector


def load_start_detector(run: RunContext, audited: AuditedData) -> DetectorFile | None:
    """Return `training.start_from` with its weights, which an .onnx file has only in its graph.

    Raises `GrlError` if a test photo trained it.
    """
    if not (start_from := run.recipe.training.start_from):
        return None
    start = read_detector(find_detector(expand_user_path(start_from)), run.registries)
    trained_on = start.provenance.trained_on
    if leaked := audited.audit.find_known_test_photos(trained_on) or audited.find_known_pair_photos(
        trained_on
    ):
        raise GrlError(f"{len(leaked)} test photos trained training.start_from, such as {leaked[0]}")
    if start.network.weights:
        return start
    try:
        return evolve(start, network=_recover_weights(run, start.network))
    except GrlError as error:
        raise GrlError(f"training.start_from ({start_from}): {error}") from error


def train_network(run: RunContext, prepared: PreparedData, start: DetectorFile | None) -> InferenceNetwork:
    """Train, or resume from the run's checkpoint. Every process calls this."""
    run.progress.log_info(f"Training on {run.context.device}: {prepared.data.describe()}")
    return prepared.session.train_network(start.network if start else None, run.directory, run.progress)


def _recover_weights(run: RunContext, stored: StoredNetwork) -> StoredNetwork:
    context = evolve(run.context, device="cpu", pretrained=False)
    network = InferenceNetwork(
        run.recipe.backbone.build(run.registries, context),
        mirror_average=False,
        expert=TextureExpert(stored.texture, context) if stored.texture else None,
    )
    load_graph_weights(network, stored.graph, run.recipe.faces.size)
    return evolve(stored, weights=get_state_dict(network))
