"""`check_component` raises `ContractError` for a violation, so these tests need no assertion."""

import pytest

from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, Kind
from grl_framework.plugin.contracts import check_component
from tests.support.reference_weights import write_reference_weights

DATASET_FILES = {
    "drawn": [],
    "folder": ["a.jpg"],
    "classes": ["bonafide/a.jpg", "morph/b.jpg"],
    "frll": ["facelab_london/raw/neutral/001_03.jpg", "facelab_london/morph_opencv/001_002.jpg"],
    "feret": ["feret/raw/a.jpg", "feret/morph_opencv/b.jpg"],
    "frgc": ["frgc/raw/04927d04.jpg", "frgc/morph_opencv/b.jpg"],
    "smdd": ["os25k_bf_t/img000001.png", "m15k_t/morphed_img000184_img282038.png"],
    "mad22": ["original_sorted/BonaFide/001_03.jpg", "original_sorted/OpenCV/001_08-vs-010_08.jpg"],
    "amsl": [
        "londondb_genuine_neutral_passport-scale_15kb/096_03_q59.jpg",
        "londondb_morph_combined_alpha0.5_passport-scale_15kb/011_03_086_03_alpha0.5_combined_morph_q64.jpg",
    ],
}


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        ("backbones", "convnext", {"model": "test_convnext"}),
        ("backbones", "timm", {"model": "test_resnet"}),
        *(
            ("morphers", "opencv", {"keep_texture": 1, "interpolation": mode})
            for mode in ("bicubic", "lanczos")
        ),
        *(("morphers", "facemorpher", {"surroundings": mode}) for mode in ("poisson", "feather", "blend")),
        ("morphers", "facemorpher", {"keep": "face"}),
        ("morphers", "retouched", {}),
        ("style_transfers", "wavelet", {}),
        *(("consistency_losses", name, {}) for name in ("kl", "jsd", "adversarial")),
    ],
)
def test_builtin_component_satisfies_contract(registries, kind, name, options):
    component = registries.get(kind, name)
    check_component(component, component.options(**options))


def test_builtin_conditions_satisfy_contract(registries):
    for component in registries.list_components(Kind.CONDITION):
        check_component(component)


@pytest.mark.slow
def test_neural_components_satisfy_contract(registries, shared_directory, tmp_path):
    context = Context(weights=write_reference_weights(shared_directory, tmp_path), pretrained=False)
    stylegan = registries.get(Kind.MORPHER, "stylegan")
    check_component(stylegan, stylegan.options(steps=2, perceptual_size=32), context)
    check_component(registries.get(Kind.STYLE_TRANSFER, "wct2"), context=context)


def test_mtcnn_satisfies_contract(registries, synthetic_samples):
    check_component(registries.get(Kind.ALIGNER, "mtcnn"), example=decode_photo(synthetic_samples[0].path))


@pytest.mark.parametrize("name", DATASET_FILES)
def test_builtin_dataset_satisfies_contract(registries, tmp_path, name):
    for relative_path in DATASET_FILES[name]:
        (tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / relative_path).touch()
    check_component(registries.get(Kind.DATASET, name), example=tmp_path)


def test_manifest_dataset_satisfies_contract(registries, tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "list.csv").write_text("path,label\na.jpg,bonafide\n")
    check_component(registries.get(Kind.DATASET, "manifest"), example=tmp_path / "list.csv")
