"""Finds, reads and writes detector files. Format 1, from grl 0.1.0, has no checksum."""

import os
from collections.abc import Mapping
from pathlib import Path

import cattrs
import numpy as np
from google.protobuf.message import DecodeError
from safetensors import SafetensorError

from grl_framework.errors import GrlError
from grl_framework.faces.alignment import get_input_points
from grl_framework.faces.duplicates import PhotoSet
from grl_framework.fileio.atomic import replacing
from grl_framework.metrics.threshold import Threshold
from grl_framework.plugin import Kind
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.parser import RecipeParser, to_tables
from grl_framework.recipe.schema import FacesConfig, TextureConfig
from grl_framework.screening.artifact.checksum import BLANK_CHECKSUM, has_valid_checksum, write_checksum
from grl_framework.screening.artifact.containers import (
    Container,
    pack_onnx,
    pack_safetensors,
    unpack_container,
)
from grl_framework.screening.artifact.contents import DetectorFile, Provenance, StoredNetwork
from grl_framework.screening.artifact.hub import fetch_hub_detector, is_hub_reference
from grl_framework.screening.artifact.model_card import ModelCard
from grl_framework.screening.differential.stage import PairStage
from grl_framework.screening.stored_fields import from_stored_dict, to_stored_dict

DETECTOR_FORMAT_VERSION = 2
DETECTOR_FILE = "detector.safetensors"
BUNDLED_DIRECTORY = Path(__file__).with_name("bundled")
_MAX_FILE_BYTES = 4 * 2**30  # protobuf limits the graph to 2 GiB
_ALIGNER_PREFIX = "grl/aligner/"
_SIGNATURES_PREFIX = "grl/signatures/"  # absent in files from grl 0.2.0 and earlier
_FORMAT_ERRORS = (
    SafetensorError,
    DecodeError,
    cattrs.BaseValidationError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
)


def find_detector(model: str | os.PathLike[str]) -> Path:
    """Return the file for an hf:// reference, a run directory, a file path or else a bundled name."""
    if not isinstance(model, str | os.PathLike):
        raise GrlError(f"a detector is loaded from a path or a name, not from {type(model).__name__}")
    if is_hub_reference(model):
        return fetch_hub_detector(model)
    path = Path(model)
    bundled_paths = {bundled_path.stem: bundled_path for bundled_path in BUNDLED_DIRECTORY.glob("*.onnx")}
    if not path.exists() and str(path) in bundled_paths:
        return bundled_paths[str(path)]
    if path.is_dir():
        path, hint = path / DETECTOR_FILE, ""
    else:
        hint = f"; bundled detectors: {', '.join(sorted(bundled_paths)) or 'none'}"
    if not path.is_file():
        raise GrlError(f"{path}: no such file{hint}")
    return path


def has_onnx_suffix(path: Path) -> bool:
    """Return whether `write_detector` writes `path` as an ONNX model."""
    return path.suffix.lower() == ".onnx"


def write_detector(path: Path, file: DetectorFile) -> None:
    """Replace `path` atomically: with an ONNX model, which omits `network.weights`, or with safetensors."""
    container = _build_container(file)
    if has_onnx_suffix(path):
        alignment_points = get_input_points(file.faces).round(2).tolist()
        threshold = container.header["threshold"]
        content = pack_onnx(container, {"alignment_points": alignment_points, "threshold": threshold})
    else:
        content = pack_safetensors(container)
    with replacing(path) as temporary_path:
        temporary_path.write_bytes(write_checksum(content))


def read_detector(path: Path, registries: Registries) -> DetectorFile:
    """Read a file of either container and any format version. Raises `GrlError` with `path` and the cause."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise GrlError(f"{path}: not a grl detector: larger than {_MAX_FILE_BYTES // 2**30} GiB")
    content = path.read_bytes()
    try:
        container = unpack_container(content)
        _check_integrity(container, content)
        return _parse_container(container, registries)
    except GrlError as error:
        raise GrlError(f"{path}: {error}") from error
    except _FORMAT_ERRORS as error:
        raise GrlError(f"{path}: damaged, or not a grl detector") from error


def require_plugin(registries: Registries, kind: Kind, name: object, package: str) -> None:
    """Raise a `GrlError` that names `package` if the component `name` is missing and `package` is known."""
    if package and not any(component.name == name for component in registries.list_components(kind)):
        raise GrlError(
            f"needs {name!r} among the {kind}; install the package {package}"
            f"{registries.describe_broken_plugins()}"
        )


def _check_integrity(container: Container, content: bytes) -> None:
    version = container.header["format_version"]
    if version not in (1, DETECTOR_FORMAT_VERSION):
        raise GrlError(f"detector format {version} needs a newer grl")
    if version == 1 and "checksum" not in container.header:
        if not all(np.isfinite(weight).all() for weight in container.weights.values()):
            raise GrlError("damaged: its weights are not finite")
    elif not has_valid_checksum(content):
        raise GrlError("damaged or altered: its checksum does not match; get a new copy")


def _build_container(file: DetectorFile) -> Container:
    network, provenance = file.network, file.provenance
    header = {
        "format_version": DETECTOR_FORMAT_VERSION,
        "checksum": BLANK_CHECKSUM,
        "backbone": network.backbone,
        "texture": to_tables(network.texture),
        "faces": to_tables(file.faces),
        "mirror_average": network.mirror_average,
        "precision": network.precision,
        "threshold": to_tables(file.threshold),
        "packages": {"backbone": network.package, "aligner": file.aligner_package},
        "card": to_stored_dict(provenance.card),
        "pairs": file.pair_stage and file.pair_stage.to_header(),
    }
    parts = {
        **_serialise_photo_set("trained_on", provenance.trained_on),
        **_serialise_photo_set("calibrated_on", provenance.calibrated_on),
        **{_ALIGNER_PREFIX + name: graph for name, graph in file.aligner_networks.items()},
        **(file.pair_stage.to_parts() if file.pair_stage else {}),
    }
    return Container(header=header, parts=parts, graph=network.graph, weights=network.weights)


def _parse_container(container: Container, registries: Registries) -> DetectorFile:
    header, parts = container.header, container.parts
    packages = header.get("packages", {"backbone": "", "aligner": ""})
    require_plugin(registries, Kind.ALIGNER, header["faces"]["aligner"]["use"], packages["aligner"])
    parser = RecipeParser(registries)
    faces = parser.parse(header["faces"], FacesConfig, ("faces",))
    mirror_average = parser.parse(header["mirror_average"], bool, ("mirror_average",))
    threshold = texture = None
    if header.get("threshold"):
        threshold = parser.parse(header["threshold"], Threshold, ("threshold",))
    if header.get("texture"):
        texture = parser.parse(header["texture"], TextureConfig, ("texture",))
    if parser.errors:
        key_path, message = parser.errors[0]
        raise GrlError(f"{'.'.join(key_path)}: {message}")
    return DetectorFile(
        faces=faces,
        aligner_package=packages["aligner"],
        aligner_networks={
            name.removeprefix(_ALIGNER_PREFIX): part
            for name, part in parts.items()
            if name.startswith(_ALIGNER_PREFIX)
        },
        network=StoredNetwork(
            backbone=dict(header["backbone"]),
            package=packages["backbone"],
            texture=texture,
            mirror_average=mirror_average,
            precision=header.get("precision", "float32"),
            graph=container.graph,
            weights=container.weights,
        ),
        threshold=threshold,
        provenance=Provenance(
            trained_on=_parse_photo_set("trained_on", parts),
            calibrated_on=_parse_photo_set("calibrated_on", parts),
            card=from_stored_dict(header.get("card", {}), ModelCard),
        ),
        pair_stage=PairStage.from_parts(header["pairs"], parts) if header.get("pairs") else None,
    )


def _serialise_photo_set(part_name: str, photo_set: PhotoSet) -> dict[str, bytes]:
    digests, signatures = photo_set.to_bytes()
    return {part_name: digests, _SIGNATURES_PREFIX + part_name: signatures}


def _parse_photo_set(part_name: str, parts: Mapping[str, bytes]) -> PhotoSet:
    return PhotoSet.from_bytes(parts[part_name], parts.get(_SIGNATURES_PREFIX + part_name, b""))
