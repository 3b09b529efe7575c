"""Locates or downloads the pretrained weights of a timm network."""

from pathlib import Path

from grl_framework.errors import GrlError
from grl_framework.plugin.components import Context
from grl_framework.plugin.weights import fetch_hub_file

_WEIGHTS_FILE = "model.safetensors"
# The commit of huggingface.co/timm/NAME, and the SHA-256 of its weights.
PINNED_REVISIONS = {
    "convnext_atto.d2_in1k": (
        "435c0a8d02d5b872e90c8cde36887465982cb399",
        "0f70bc49f1896c8c15af857d2d1d418abfaf097a62b4e29a35e6e65b752f5953",
    ),
    "convnext_pico.d1_in1k": (
        "0d879cb0cfd9b851a13f007d3ed170dd049f1476",
        "886829b6326981758d9996f4f18b3ac61c49f259cb9fad37ef1d1e8306b64875",
    ),
    "convnext_tiny.fb_in22k_ft_in1k": (
        "bc48a87f119bae1b06418f5340bfa97ef75d4609",
        "77b619e187de71bce58721689da0c009e84cc20677293d7d43105307e34d868a",
    ),
    "convnext_tiny.in12k_ft_in1k": (
        "aa096f03029c7f0ec052013f64c819b34f8ad790",
        "a1aefa409b513cf209b085424eb3efffe4e4a9f511491bc2c12ea35209e6bb95",
    ),
    "convnext_base.fb_in22k_ft_in1k": (
        "67758fcbcf9f007ec7630bf8636b74a8f24e52a0",
        "4853efc8d5dd3ed9b0f888a9c601d7556373599f944f9ac79af8b8ec81aa7381",
    ),
    "inception_v3.tv_in1k": (
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    ),
    "resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "vit_small_patch14_dinov2.lvd142m": (
        "4610ca143709d58a633b6397a74412c2c3842454",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    ),
}


def find_local_timm_weights(name: str, context: Context) -> Path | None:
    """Return `NAME.safetensors` in `context.weights`, or None if it is absent."""
    path = context.weights / f"{name}.safetensors" if context.weights else None
    return path if path and path.is_file() else None


def timm_weights(name: str, context: Context) -> dict[str, str]:
    """Return the `pretrained_cfg_overlay` for `timm.create_model(name, pretrained=True)`.

    It names the user's file, or else a pinned and verified download. For other networks it is empty, and
    timm downloads them. With `context.offline` it always names a file, so that timm downloads nothing.
    """
    if (path := _find_or_download(name, context)) is None:
        return {}
    context.loaded_weights[f"{name}.safetensors"] = path
    return {"file": str(path)}


def _find_or_download(name: str, context: Context) -> Path | None:
    from timm.models import get_pretrained_cfg

    if local_path := find_local_timm_weights(name, context):
        return local_path
    try:
        config = get_pretrained_cfg(name)
    except RuntimeError as error:  # an unknown tag
        raise GrlError(f"timm has no weights {name!r}: {error}") from error
    tagged_name = name if "." in name else f"{name}.{getattr(config, 'tag', '')}"
    if tagged_name not in PINNED_REVISIONS and not context.offline:
        return None
    revision, sha256 = PINNED_REVISIONS.get(tagged_name, ("main", None))
    repository = getattr(config, "hf_hub_id", None) or f"timm/{tagged_name}"
    try:
        return fetch_hub_file(repository, _WEIGHTS_FILE, revision, sha256, context)
    except GrlError as error:
        raise build_load_error(name, context, error) from error


def build_load_error(name: str, context: Context, cause: Exception) -> GrlError:
    """Return an error that names the file to download and its destination."""
    file_name = f"{name}.safetensors"
    destination = (
        context.weights / file_name if context.weights else f"{file_name} in a directory named by GRL_WEIGHTS"
    )
    first_line = str(cause).partition("\n")[0]
    return GrlError(
        f"could not load {name} ({first_line}). "
        f"Download {_WEIGHTS_FILE} from https://huggingface.co/timm/{name} and save it as {destination}"
    )
