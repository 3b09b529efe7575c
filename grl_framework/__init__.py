"""Train, evaluate and deploy face morphing attack detectors.

Names load on first use, so that importing the package does not import torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from grl_framework.errors import GrlError

if TYPE_CHECKING:
    from grl_framework.faces.decoding.decoder import split_pages
    from grl_framework.recipe.loader import load_recipe
    from grl_framework.runs.run import run_recipe
    from grl_framework.runs.study import run_study
    from grl_framework.screening.detector import Detector
    from grl_framework.screening.results import PairResult, Result

# ONNX Runtime would otherwise keep a device ID and report its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.3.0"  # of both distributions, grl and grl-screening
__all__ = [
    "Detector",
    "GrlError",
    "PairResult",
    "Result",
    "load_recipe",
    "run_recipe",
    "run_study",
    "split_pages",
]

_LAZY_EXPORTS = {
    "Detector": "screening.detector",
    "PairResult": "screening.results",
    "Result": "screening.results",
    "load_recipe": "recipe.loader",
    "run_recipe": "runs.run",
    "run_study": "runs.study",
    "split_pages": "faces.decoding.decoder",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_EXPORTS[name]}"), name)
