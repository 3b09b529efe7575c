"""facenet-pytorch's MTCNN, the baseline for face detection."""

from pathlib import Path
from unittest.mock import patch

from facenet_pytorch import MTCNN

from grl_framework.plugin.checkpoints import read_checkpoint


def build_stock_mtcnn(**options):
    """Its weights are legacy checkpoints, which `torch.load` refuses by default."""
    with patch("torch.load", lambda path: read_checkpoint(Path(path))):
        return MTCNN(**options)
