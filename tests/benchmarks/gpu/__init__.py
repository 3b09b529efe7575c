"""The GPU benchmark, on drawn faces and random weights."""
