"""The inference network in torch, and its export to ONNX."""
