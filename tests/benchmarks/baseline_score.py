"""The scoring baseline: default MTCNN, then ConvNeXt-T, per photo. Arguments: WEIGHTS SIZE DIRECTORY."""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from tests.benchmarks.stock_mtcnn import build_stock_mtcnn

if __name__ == "__main__":
    weights_path, size, photo_directory = sys.argv[1:]
    with torch.device("meta"):  # skips random initialisation
        network = timm.create_model("convnext_tiny", num_classes=2).eval()
    network.load_state_dict(load_file(weights_path), assign=True)
    mtcnn = build_stock_mtcnn(image_size=int(size))
    for path in sorted(Path(photo_directory).iterdir()):
        with torch.inference_mode():
            print(path, network(mtcnn(Image.open(path).convert("RGB"))[None]).softmax(1)[0, 1])
