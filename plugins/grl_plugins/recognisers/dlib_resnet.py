"""dlib's face recogniser (Davis King, public domain), without the dlib package."""

import hashlib

from grl_framework.plugin import Context, GrlError, NoOptions
from grl_framework.plugin.files import replacing
from grl_framework.plugin.networks import GraphRecogniser, Normalisation, RecogniserSettings
from grl_framework.plugin.weights import Weights, fetch_weights

_WEIGHTS_FILE = "dlib_face_recognition_resnet_model_v1.dat"
WEIGHTS = Weights(
    name=_WEIGHTS_FILE,
    url=f"https://github.com/davisking/dlib-models/raw/fd81b6308a6a73d4ce08859eb2f4b628a21e27a2/{_WEIGHTS_FILE}.bz2",
    sha256="55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    terms="public domain",
)
SETTINGS = RecogniserSettings(
    size=150,
    # The aligned frame's mean face, placed where dlib's own crop has it on average. Because the shape is the
    # frame's, a photo and its frame give the same crop.
    template=[[49.15, 45.54], [102.45, 45.54], [75.8, 76.454], [53.947, 104.17], [97.653, 104.17]],
    normalisation=Normalisation(mean=(122.782, 117.001, 104.298), std=(256.0, 256.0, 256.0)),
    unit_length=False,
    # Measured by tests/benchmarks/recognisers.py.
    thresholds={0.01: 0.607, 0.001: 0.542, 0.0001: 0.496},
)
_GRAPH_VERSION = 1  # increment when the conversion changes


def build_dlib_recogniser(options: NoOptions, context: Context) -> GraphRecogniser:
    """Build the `dlib` recogniser. The weights are converted to ONNX once, and cached."""
    path = fetch_weights(WEIGHTS, context)
    content = path.read_bytes()
    graph_path = (
        context.cache / "weights" / f"dlib-{_GRAPH_VERSION}-{hashlib.sha256(content).hexdigest()[:16]}.onnx"
    )
    if not graph_path.is_file():
        from grl_plugins.recognisers.dlib_graph import convert_to_onnx

        try:
            graph = convert_to_onnx(content)
        except (ValueError, IndexError) as error:
            raise GrlError(f"{path} is not dlib's face recognition model, or is damaged") from error
        with replacing(graph_path) as temporary_path:
            temporary_path.write_bytes(graph)
    return GraphRecogniser(graph_path.read_bytes(), SETTINGS, str(graph_path))
