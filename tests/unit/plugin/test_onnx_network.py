from types import SimpleNamespace

from grl_framework.plugin.runtime import OnnxNetwork


def test_onnx_network_preloads_cuda_libraries_before_creating_a_cuda_session(monkeypatch, capsys):
    calls = []

    def create_session(graph, options, providers):
        calls.append("session")
        return SimpleNamespace(get_providers=lambda: ["CUDAExecutionProvider"], get_inputs=list)

    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: (calls.append("preload"), print("Loaded")))
    monkeypatch.setattr("onnxruntime.InferenceSession", create_session)
    OnnxNetwork(b"", "cpu")
    OnnxNetwork(b"", "cuda")
    assert calls == ["session", "preload", "session"]
    assert capsys.readouterr().out == ""
