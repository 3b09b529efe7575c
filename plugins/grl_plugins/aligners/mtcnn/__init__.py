"""MTCNN face detection (Zhang et al. 2016), with the networks of facenet-pytorch."""

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


@frozen
class MtcnnOptions:
    confidence: float = field(default=0.8, validator=between(0.5, 1))


@hookimpl
def grl_components() -> list[Component]:
    summary = "MTCNN, from coarse to fine, with a refinement on the upright face"
    return [Component(Kind.ALIGNER, "mtcnn", summary, f"{__name__}.aligner:MtcnnAligner", MtcnnOptions)]
