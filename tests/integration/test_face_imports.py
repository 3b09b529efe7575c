"""Decoding, datasets and recognisers import only the libraries that they need."""

import io
import subprocess
import sys

from PIL import Image

from tests.support.dlib_reference import find_dlib_models


def test_decode_photo_imports_no_torch_or_unused_decoder():
    script = """
import sys
from grl_framework.faces.decoding.decoder import decode_photo
decode_photo(sys.stdin.buffer)
assert not {"torch", "pypdfium2", "pillow_heif"} & set(sys.modules)
"""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "PNG")
    subprocess.run([sys.executable, "-c", script], input=file.getvalue(), check=True)


def test_dataset_plugin_defers_numpy_and_imports_no_torch():
    script = """
import sys
from grl_framework.plugin import Context
from grl_plugins.datasets import grl_components
components = grl_components()
assert "numpy" not in sys.modules
for component in components:
    component.build(component.options(), Context())
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_dlib_recogniser_needs_neither_torch_nor_dlib():
    script = f"""
import pathlib, sys
sys.modules.update(torch=None, dlib=None)
from grl_framework.plugin import Context, contracts, discovery
component = discovery.discover().get("recognisers", "dlib")
contracts.check_component(component, context=Context(weights=pathlib.Path({str(find_dlib_models())!r})))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
