import pytest

from grl_framework import GrlError, load_recipe
from grl_framework.recipe.files import list_bundled_recipes
from grl_framework.recipe.loader import build_variant_recipe, dump_recipe


def write_recipe(directory, text, name="mine.toml", encoding="utf-8"):
    (directory / name).write_text(text, encoding=encoding)
    return directory / name


@pytest.mark.parametrize("name", list_bundled_recipes())
def test_dump_recipe_round_trips(name, tmp_path):
    recipe = load_recipe(name)
    assert load_recipe(write_recipe(tmp_path, dump_recipe(recipe))) == recipe


def test_load_recipe_prefers_later_layers(tmp_path):
    write_recipe(tmp_path, 'extends = "demo"\nseed = 1\n[training]\nepochs = 7\nbatch_size = 3', "base.toml")
    path = write_recipe(tmp_path, 'extends = "base.toml"\nseed = 2\nlosses.jsd.enabled = false')
    recipe = load_recipe(path, ["training.epochs=9", "training.optimizer=sgd"])
    assert (recipe.seed, recipe.training.epochs, recipe.training.batch_size) == (2, 9, 3)
    assert (recipe.training.optimizer, list(recipe.losses)) == ("sgd", ["kl", "adversarial"])


def test_changing_use_resets_component_options():
    assert load_recipe("demo", ["backbone.use=timm"]).backbone.options.model == "inception_v3.tv_in1k"


def test_overrides_are_order_independent():
    overrides = ["backbone.model=resnet18", "backbone.use=timm"]
    assert load_recipe("demo", overrides) == load_recipe("demo", overrides[::-1])
    assert load_recipe("demo", overrides).backbone.options.model == "resnet18"
    assert load_recipe("demo", ["data.train.drawn.use=folder"]).data.train["drawn"].use == "folder"


def test_load_recipe_reports_every_error_by_file_and_key(tmp_path):
    base = write_recipe(tmp_path, 'extends = "demo"\n[training]\nepoch = 3\nbatch_size = 0', "base.toml")
    text = """extends = "base.toml"
    backbone.pretrained = "false"
    morphs.opncv = {}
    morphs.opencv.keep_textur = 1
    training.optimizer = "adam"
    augment.jpeg_quality = [90, 30]
    evaluation.conditions = ["mached"]
    """
    path = write_recipe(tmp_path, text)
    with pytest.raises(GrlError) as error:
        load_recipe(path, ["seed=0.5"])
    lines = str(error.value).splitlines()
    expected = [
        f"{base}: training.epoch: unknown key; did you mean 'epochs'?",
        f"{base}: training.batch_size: must be at least 1, not 0",
        f"{path}: backbone.pretrained: must be true or false, not 'false'",
        f"{path}: morphs.opncv: no 'opncv' among the morphers; did you mean 'opencv'?",
        f"{path}: morphs.opencv.keep_textur: unknown key; did you mean 'keep_texture'?",
        f"{path}: training.optimizer: cannot be 'adam'; did you mean 'adamw'?",
        f"{path}: augment.jpeg_quality: must run from low to high, not [90, 30]",
        f"{path}: evaluation.conditions: unknown condition 'mached'; did you mean 'matched'?",
        "--set: seed: must be a whole number, not 0.5",
    ]
    assert sorted(lines) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "data.train: needs a set"),
        ("seed = ", "not valid TOML"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "dmeo"', "did you mean 'demo'"),
        ('extends = "demo"\ntraining = 3', "must be a table"),
        ('extends = "demo"\nbackbone.use = "nothing"', "known: convnext, timm"),
        ('extends = "demo"\nstyle.use = 3', "must be text"),
        ('extends = "demo"\nfaces.aligner.use = "os:system"', "known: mtcnn"),
        ('extends = "demo"\nbackbone.model = "hf-hub:someone/convnext"', "must be a timm name"),
        ('extends = "demo"\ntraining.learning_rate = nan', "must be a number"),
        ('extends = "demo"\npairs.self_morph = 0.9', "at most 1"),
        ('extends = "demo"\nstudy.variants.a = ["sed=1"]', "study.variants.a: sed: unknown key"),
        ("#" * 2**21, "larger than the limit"),
    ],
    ids=range(13),
)
def test_load_recipe_rejects_an_invalid_file(tmp_path, text, message):
    with pytest.raises(GrlError, match=message):
        load_recipe(write_recipe(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_recipe_reads_windows_encodings(tmp_path, encoding):
    path = write_recipe(tmp_path, 'extends = "demo"\r\ndescription = "Café"\r\n', encoding=encoding)
    assert load_recipe(path).description == "Café"


def test_twins_recipe_matches_the_paper():
    recipe = load_recipe("grl_twins")
    training = recipe.training
    assert (training.optimizer, training.momentum, training.learning_rate) == ("sgd", 0.9, 1e-4)
    assert (training.batch_size, training.epochs, recipe.faces.size) == (64, 50, 512)
    assert {name: loss.weight for name, loss in recipe.losses.items()} == {
        "kl": 0.05,
        "jsd": 0.1,
        "adversarial": 0.01,
    }
    assert (recipe.objective.temperature, recipe.style.use) == (0.1, "wct2")
    assert set(recipe.self_morphs) == {"stylegan", "opencv", "facemorpher"}
    assert set(load_recipe("grl_frgc").self_morphs) == {"facemorpher"}


@pytest.mark.parametrize("base", ["grl_open", "grl_twins", "grl_frgc"])
def test_ablation_recipe_matches_table_4_on_any_base(registries, base):
    study = load_recipe("ablation", [f"extends={base}"])
    assert study.data == load_recipe(base).data
    parts = {}
    for name in study.study.run:
        run = build_variant_recipe(study, name, 1, registries)
        parts[name] = (run.uses_self_morphs, run.uses_style_mixup, run.objective.auxiliary_heads, *run.losses)
    assert parts == {
        "baseline": (False, False, False),
        "sm": (True, False, False),
        "ism": (False, True, False),
        "label": (True, True, True, "kl"),
        "embedding": (True, True, True, "jsd", "adversarial"),
        "grl": (True, True, True, "kl", "jsd", "adversarial"),
    }


def test_unseen_source_recipe_tests_only_on_the_source_that_it_omits():
    data = load_recipe("unseen_source").data
    assert list(data.test) == ["congress"]
    assert list(data.train) == ["canada", "3dsk", "generated"]


def test_variant_inherits_settings_of_a_disabled_component(registries, tmp_path):
    (tmp_path / "study.toml").write_text("""
        extends = "demo"
        style = {enabled = false, probability = 0.25, count = 7}
        losses.jsd = {enabled = false, weight = 0.7}
        [study.variants]
        off = []
        on = ["style.enabled=true", "style.count=9", "losses.jsd.enabled=true"]
    """)
    recipe = load_recipe(tmp_path / "study.toml", (), registries)
    disabled, enabled = (build_variant_recipe(recipe, name, 0, registries) for name in ("off", "on"))
    assert not disabled.uses_style_mixup
    assert "jsd" not in disabled.losses
    assert (enabled.style.enabled, enabled.style.probability, enabled.style.count) == (True, 0.25, 9)
    assert enabled.losses["jsd"].weight == 0.7
    (tmp_path / "dumped.toml").write_text(dump_recipe(recipe))
    assert load_recipe(tmp_path / "dumped.toml", (), registries) == recipe


def test_load_recipe_ignores_case_and_reveals_invisible_characters(registries, tmp_path):
    path = tmp_path / "typed.toml"
    path.write_bytes(b'extends = "DEMO"\rtraining.optimizer = "SGD"\r')
    assert load_recipe(path, (), registries).training.optimizer == "sgd"
    path.write_text('extends = "demo"\nseed =\xa03\n', "utf-8")
    with pytest.raises(GrlError, match=r"line 2.*'seed =\\xa03'"):
        load_recipe(path, (), registries)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.test.unseen.repeats=2", "repeats: is for training sets"),
        ('evaluation.conditions=["greyscale", "sharpen"]', "conditions: unknown condition 'sharpen'"),
        ("recogniser.use=onnx", "recogniser.file: is required"),
    ],
)
def test_load_recipe_validates_across_keys_and_registries(registries, override, message):
    with pytest.raises(GrlError, match=message):
        load_recipe("demo", [override], registries)
