"""Stage 2: align the training photos, precompute morphs and assemble the training session."""

from attrs import frozen

from grl_framework.runs.context import RunContext
from grl_framework.runs.input_hashes import record_input_hashes
from grl_framework.runs.stages.audit import AuditedData
from grl_framework.training.data.preparation import (
    TrainingData,
    TrainingFaces,
    find_training_faces,
    prepare_training_data,
)
from grl_framework.training.session import TrainingSession


@frozen
class PreparedData:
    faces: TrainingFaces
    data: TrainingData
    session: TrainingSession


def prepare_data(run: RunContext, audited: AuditedData) -> PreparedData:
    """Fill the cache with the training and validation faces and morphs. Every process calls this."""
    recipe, registries, context = run.recipe, run.registries, run.context
    with run.distributed.run_local_main_first():
        faces = find_training_faces(recipe, audited.audit, run.face_cache, run.get_recogniser, run.progress)
    data = prepare_training_data(recipe, faces, run.face_cache, registries, context, run.progress)
    if run.distributed.is_main_process:
        record_input_hashes(run.directory, recipe, registries, context)
    return PreparedData(faces, data, TrainingSession(recipe, data, registries, context, run.distributed))
