from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from grl_framework.plugin import Context, GrlError, Kind, Label
from grl_framework.plugin.files import MissingPhotos
from grl_framework.plugin.geometry import five_points
from grl_plugins.datasets import grl_components

COMPONENTS = {component.name: component for component in grl_components()}
BONA_FIDE = (Label.BONA_FIDE, "")


def build_dataset(name, context=None, **options):
    component = COMPONENTS[name]
    return component.build(component.options(**options), context or Context())


def create_empty_files(root, *names):
    """Empty files suffice, because listing opens no photo."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def list_labels_and_subjects(name, path, **options):
    return [
        (sample.label, sample.attack, *sample.subject_ids)
        for sample in build_dataset(name, **options).samples(path)
    ]


def list_recognising_datasets(path):
    return [name for name in COMPONENTS if build_dataset(name).recognises(path)]


@pytest.mark.parametrize("name", sorted(set(COMPONENTS) - {"drawn"}))
@pytest.mark.parametrize("directory", ["missing", "."])
def test_dataset_error_states_layout(name, directory, tmp_path):
    with pytest.raises(GrlError) as error:
        build_dataset(name).samples(tmp_path / directory)
    assert build_dataset(name).layout in str(error.value)
    assert not build_dataset(name).recognises(tmp_path / directory)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "(a"}, "not a regular expression"),
        ({"pattern": r"\d+"}, "one group"),
        ({"morph_pattern": r"(\d+)"}, "two groups"),
    ],
)
def test_options_validate_patterns(options, message):
    with pytest.raises(ValueError, match=message):
        COMPONENTS["classes"].options(**options)


def test_folder_dataset_distinguishes_equal_names_by_directory(tmp_path, monkeypatch):
    create_empty_files(tmp_path, "a/1.jpg", "a/1.tem", "a/._1.jpg", "a/more/1.PNG", "b/1.jpg")
    assert list_labels_and_subjects("folder", tmp_path / "a") == [
        (*BONA_FIDE, "a/1"),
        (*BONA_FIDE, "a/more/1"),
    ]
    monkeypatch.chdir(tmp_path / "b")
    assert list_labels_and_subjects("folder", Path()) == [(*BONA_FIDE, "b/1")]
    assert list_recognising_datasets(tmp_path / "a") == []


@pytest.mark.parametrize(
    ("options", "subjects"),
    [
        ({"identity": "folder"}, ["p1", "p1", "p2"]),
        ({"identity": "folder", "pattern": r"p(\d)"}, ["1", "1", "2"]),
        ({"pattern": r"^(\d+)_", "prefix": "london"}, ["london:007", "london:007", "london:008"]),
    ],
)
def test_folder_dataset_parses_subject_ids(options, subjects, tmp_path):
    create_empty_files(tmp_path, "p1/007_a.jpg", "p1/visit2/007_b.jpg", "p2/008_a.jpg")
    assert [sample.subject for sample in build_dataset("folder", **options).samples(tmp_path)] == subjects


@pytest.mark.parametrize("options", [{"identity": "folder"}, {"pattern": r"(\d+)"}])
def test_folder_dataset_rejects_photo_without_subject_id(options, tmp_path):
    with pytest.raises(GrlError, match=r"stray\.jpg"):
        list_labels_and_subjects("folder", create_empty_files(tmp_path, "1/1.jpg", "stray.jpg"), **options)


@pytest.mark.parametrize(
    ("bona_fide", "morph", "attack"),
    [
        ("bona_fide", "morph", ""),
        ("Bona Fide", "Morphed/OpenCV", "opencv"),
        ("genuine/indoor", "attacks/gan/set1", "gan"),
        ("raw", "Morph_MIPGAN_II/set1", "mipgan_ii"),
    ],
)
def test_classes_dataset_parses_directory_names(bona_fide, morph, attack, tmp_path):
    create_empty_files(tmp_path, f"{bona_fide}/a.jpg", f"{morph}/b.jpg", "docs/readme.txt")
    assert sorted(list_labels_and_subjects("classes", tmp_path)) == [BONA_FIDE, (Label.MORPH, attack)]
    assert list_recognising_datasets(tmp_path) == ["classes"]


def test_classes_dataset_applies_name_patterns(tmp_path):
    create_empty_files(tmp_path, "bonafide/1_a.jpg", "morph/1-2.jpg")
    actual = list_labels_and_subjects(
        "classes", tmp_path, pattern=r"(\d)_", morph_pattern=r"(\d)-(\d)", prefix="lab"
    )
    assert actual == [(*BONA_FIDE, "lab:1"), (Label.MORPH, "", "lab:1", "lab:2")]


@pytest.mark.parametrize("name", ["classes", "frgc"])
@pytest.mark.parametrize(
    ("unlabelled_name", "message"), [("unsorted/x/c.jpg", "unsorted: "), ("c.jpg", "c.jpg: ")]
)
def test_dataset_rejects_unlabelled_photo(name, unlabelled_name, message, tmp_path):
    with pytest.raises(GrlError, match=message):
        list_labels_and_subjects(
            name, create_empty_files(tmp_path, "raw/a.jpg", "morph_opencv/b.jpg", unlabelled_name)
        )


def write_manifest(directory, text):
    (directory / "list.csv").write_text(text, encoding="utf-8")
    return directory / "list.csv"


def test_manifest_reads_common_list_format(tmp_path):
    path = write_manifest(tmp_path, "image_path, label\nreal\\a.jpg, bonafide\n/else/b.jpg, attack\n")
    actual = [(sample.path, sample.label) for sample in build_dataset("manifest").samples(path)]
    assert actual == [(tmp_path / "real/a.jpg", Label.BONA_FIDE), (Path("/else/b.jpg"), Label.MORPH)]
    assert list_recognising_datasets(path) == ["manifest"]


def test_manifest_reads_subjects_and_merges_repeated_rows(tmp_path):
    rows = ["a.jpg,0,none,1,,t", "b.jpg,1,OpenCV,1,2,", "c.jpg,0,real,N/A,-,", "x/../a.jpg,0,,1,,t"]
    path = write_manifest(tmp_path, "\n".join(["path,label,attack,subject,subject2,group", *rows]))
    samples = build_dataset("manifest", prefix="nd").samples(path)
    assert [(sample.attack, sample.subject_ids, sample.group) for sample in samples] == [
        ("", ("nd:1",), "nd:t"),
        ("opencv", ("nd:1", "nd:2"), ""),
        ("", (), ""),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,0,1\n./a.jpg,1,1", "line 3.*line 2 with another label"),
        ("a.jpg,0,1\na.jpg,0,2", "line 3.*line 2 with another attack, subject"),
        ("a.jpg,maybe,1", "line 2.*'maybe'"),
        (",morph,1", "line 2.*path is empty"),
        ("", "lists no photos"),
    ],
)
def test_manifest_error_names_line(rows, message, tmp_path):
    with pytest.raises(GrlError, match=message):
        list_labels_and_subjects("manifest", write_manifest(tmp_path, f"path,label,subject\n{rows}\n"))


BENCHMARKS = {
    "frll": {
        "facelab_london/raw/neutral/001_03.jpg": (*BONA_FIDE, "london:001"),
        "facelab_london/morph_mipgan/001_002.jpg": (Label.MORPH, "mipgan", "london:001", "london:002"),
    },
    "feret": {"feret/raw/x.jpg": BONA_FIDE, "feret/morph_opencv/x_y.jpg": (Label.MORPH, "opencv")},
    "frgc": {
        "frgc/raw/04927d04.jpg": (*BONA_FIDE, "frgc:04927"),
        "frgc/morph_opencv/17.jpg": (Label.MORPH, "opencv"),
        "frgc/morph_stylegan/04927d04_02463d546.jpg": (Label.MORPH, "stylegan", "frgc:04927", "frgc:02463"),
    },
    "amsl": {
        "londondb_genuine_smiling_passport-scale_15kb/096_08_q59.jpg": (*BONA_FIDE, "london:096"),
        "londondb_morph_combined_alpha0.5_passport-scale_15kb/"
        "011_03_086_03_alpha0.5_combined_morph_q64.jpg": (Label.MORPH, "amsl", "london:011", "london:086"),
    },
    "smdd": {
        "os25k_bf_t/img000001.png": (*BONA_FIDE, "smdd:000001"),
        "m15k_t/morphed_img000184_img282038.png": (Label.MORPH, "smdd", "smdd:000184", "smdd:282038"),
    },
    "mad22": {
        "original_sorted/BonaFide/001_03.jpg": (*BONA_FIDE, "london:001"),
        "original_sorted/MorDIFF/001_08-vs-010_08.png": (Label.MORPH, "mordiff", "london:001", "london:010"),
        "original_sorted/MIPGAN_I/001_08-vs-010_08.jpg": (
            Label.MORPH,
            "mipgan_i",
            "london:001",
            "london:010",
        ),
    },
}


@pytest.mark.parametrize("name", BENCHMARKS)
@pytest.mark.parametrize("case", [str, str.upper])
def test_benchmark_is_recognised_by_one_dataset(name, case, tmp_path):
    create_empty_files(tmp_path, *map(case, BENCHMARKS[name]))
    directories = list(tmp_path.iterdir())
    inner = directories if len(directories) == 1 else []
    for path in [tmp_path, *inner]:
        assert sorted(list_labels_and_subjects(name, path)) == sorted(BENCHMARKS[name].values())
        assert list_recognising_datasets(path) == [name]


def test_benchmark_ignores_numbered_copies(tmp_path):
    morphs = ["122_139.jpg", "122_139(1).jpg", "001_002 (1).jpg", "001_002 (2).jpg"]
    create_empty_files(tmp_path, "raw/001_03.jpg", *(f"morph_amsl/{name}" for name in morphs))
    actual = {sample.path.name: sample.subject2 for sample in build_dataset("frll").samples(tmp_path)}
    assert actual == {"001_03.jpg": "", "122_139.jpg": "london:139", "001_002 (1).jpg": "london:002"}


def test_benchmark_requires_both_classes(tmp_path):
    with pytest.raises(GrlError, match=r"no bona fide photos.*facelab_london/raw"):
        list_labels_and_subjects(
            "frll", create_empty_files(tmp_path, "facelab_london/morph_amsl/001_002.jpg")
        )


def test_benchmark_accepts_custom_patterns(tmp_path):
    create_empty_files(tmp_path, "feret/raw/01_fa.jpg", "feret/morph_opencv/01_fa_02_fb.jpg")
    actual = list_labels_and_subjects("feret", tmp_path, pattern=r"^(\d+)", morph_pattern=r"(\d+)_f._(\d+)")
    assert actual == [(Label.MORPH, "opencv", "feret:01", "feret:02"), (*BONA_FIDE, "feret:01")]


@pytest.mark.parametrize(("part", "endings"), [("train", "tt"), ("eval", "ee"), ("both", "etet")])
def test_smdd_selects_part(part, endings, tmp_path):
    create_empty_files(tmp_path, "m15k_t/a.png", "m15k_e/a.png", "os25k_bf_t/a.png", "os25k_bf_e/a.png")
    samples = build_dataset("smdd", part=part).samples(tmp_path)
    assert "".join(sample.path.parent.name[-1] for sample in samples) == endings


def test_frll_parents_are_bona_fide_subjects(shared_directory):
    samples = build_dataset("frll").samples(shared_directory / "faces/FRLL-Morphs")
    tools = dict.fromkeys(["facemorpher", "opencv", "stylegan", "webmorph"], 150)
    assert Counter(sample.attack for sample in samples) == {"": 102, **tools}
    subject_ids = {sample.subject for sample in samples if sample.label == Label.BONA_FIDE}
    assert len(subject_ids) == 51
    assert all({sample.subject, sample.subject2} <= subject_ids for sample in samples if sample.attack)


def render_samples(cache, **options):
    return build_dataset("drawn", Context(cache=cache), **options).samples(Path("ignored"))


def test_drawn_morphs_pair_subjects_of_dataset(tmp_path):
    samples = render_samples(tmp_path, people=3, photos=2, first_person=7, morphs=8, size=64)
    subject_ids = {"drawn:7", "drawn:8", "drawn:9"}
    assert Counter(sample.subject for sample in samples if sample.label == Label.BONA_FIDE) == dict.fromkeys(
        subject_ids, 2
    )
    morphs = [sample for sample in samples if sample.label == Label.MORPH]
    assert [(sample.attack, len(set(sample.subject_ids) & subject_ids)) for sample in morphs] == [
        ("drawn_blend", 2)
    ] * 8
    assert len({sample.path.read_bytes() for sample in samples}) == 14
    assert Image.open(samples[0].path).size == (64, 64)
    with pytest.raises(GrlError, match="people >= 2"):
        render_samples(tmp_path, people=1, morphs=1)


def test_drawn_subject_is_deterministic_and_cached(tmp_path):
    (single_sample,) = render_samples(tmp_path / "a", people=1, photos=1, first_person=2)
    samples = render_samples(tmp_path / "b", people=3, photos=1)
    assert single_sample.path.read_bytes() == samples[2].path.read_bytes()
    inode = samples[0].path.stat().st_ino
    samples[2].landmarks.unlink()
    assert render_samples(tmp_path / "b", people=3, photos=1) == samples
    assert samples[0].path.stat().st_ino == inode
    assert np.array_equal(np.load(single_sample.landmarks), np.load(samples[2].landmarks))


def test_drawn_morphs_have_less_texture(tmp_path):
    contrast = {Label.BONA_FIDE: [], Label.MORPH: []}
    for sample in render_samples(tmp_path, people=8, photos=1, morphs=8):
        x, y = np.load(sample.landmarks)[29].round().astype(int)
        cheeks = np.asarray(Image.open(sample.path).convert("L"), float)[y - 6 : y + 14, x - 36 : x + 36]
        contrast[sample.label].append(np.abs(np.diff(cheeks)).mean() / cheeks.mean())
    assert max(contrast[Label.MORPH]) < min(contrast[Label.BONA_FIDE])


def test_drawn_landmarks_agree_with_mtcnn(registries, tmp_path):
    component = registries.get(Kind.ALIGNER, "mtcnn")
    aligner = component.build(component.options(), Context())
    for sample in render_samples(tmp_path, people=3, photos=1, morphs=1):
        landmarks = np.load(sample.landmarks)
        assert landmarks.shape == (68, 2)
        [detection] = aligner.locate(np.asarray(Image.open(sample.path)))
        assert np.linalg.norm(detection.points - five_points(landmarks), axis=1).mean() < 4


def test_smdd_reads_release_layout(tmp_path):
    train, evaluation = "SMDD_release_train", "SMDD_release_evaluation"
    expected = [f"{evaluation}/m15k_e/a.png", f"{evaluation}/os25k_bf_e/a.png"]
    copies = [name.replace("_e/", "_e_crop224/") for name in expected]
    create_empty_files(
        tmp_path, *expected, *copies, f"{train}/m15k_t/a.png", f"{train}/os25k_bf_t/a.png", "os25k_m_e/a.png"
    )
    for path, part in ((tmp_path, "eval"), (tmp_path / evaluation, "both")):
        assert list_recognising_datasets(path) == ["smdd"]
        assert [sample.path for sample in build_dataset("smdd", part=part).samples(path)] == [
            tmp_path / name for name in expected
        ]
    assert len(build_dataset("smdd").samples(tmp_path)) == 4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("morph_amsl/001_002.jpg", "grl data fetch frll"),
        ("raw/001_03.jpg", "no morphs"),
        ("a.txt", "no photos"),
    ],
)
def test_benchmark_with_one_class_raises_missing_photos(tmp_path, name, message):
    with pytest.raises(MissingPhotos, match=message):
        build_dataset("frll").samples(create_empty_files(tmp_path, f"facelab_london/{name}"))


def test_manifest_keeps_extra_columns(tmp_path):
    (tmp_path / "m.csv").write_text("Age,file,truth,person,Skin tone\n31,a.jpg,0,N/A,IV\n,b.jpg,1,p,II\n")
    assert [
        (sample.subject, sample.extras) for sample in build_dataset("manifest").samples(tmp_path / "m.csv")
    ] == [
        ("", (("Age", "31"), ("Skin tone", "IV"))),
        ("p", (("Age", ""), ("Skin tone", "II"))),
    ]


@pytest.mark.parametrize("byte_count", [0, 50, -4])
def test_drawn_dataset_replaces_truncated_file(tmp_path, byte_count):
    (sample,) = render_samples(tmp_path, people=1, photos=1, size=64)
    for path in (sample.path, sample.landmarks):
        original_content = path.read_bytes()
        path.write_bytes(original_content[:byte_count])
        render_samples(tmp_path, people=1, photos=1, size=64)
        assert path.read_bytes() == original_content


def test_manifest_normalises_subjects_and_attacks(tmp_path):
    rows = "a.jpg,1,OpenCV.,17,Jos\u00e9\nb.jpg,1,\uff4fpencv,Jose\u0301,17.0\n"
    (tmp_path / "m.csv").write_text("path,label,attack,subject,subject2\n" + rows, encoding="utf-8")
    assert list_labels_and_subjects("manifest", tmp_path / "m.csv") == [
        (Label.MORPH, "opencv", "17", "José"),
        (Label.MORPH, "opencv", "José", "17"),
    ]
