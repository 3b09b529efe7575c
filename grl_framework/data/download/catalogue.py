"""The open photo sets: where they come from, and their credits and terms."""

from collections.abc import Mapping
from pathlib import Path

from attrs import field, frozen

CREDITS_FILE = "CREDITS.txt"
HASH_LIST_DIRECTORY = Path(__file__).with_name("hashes")  # sha256sum output for the published files


@frozen
class Credit:
    credit: str
    terms: str
    source: str

    def to_text(self) -> str:
        return f"{self.credit}\nTerms: {self.terms}\nSource: {self.source}\n"


@frozen
class Repository:
    name: str  # on GitHub
    commit: str


@frozen
class UnhashedFiles:
    """Photos that are selected by name, because their hashes are unknown."""

    pattern: str  # a path in the repository; its group is the file's name
    count: int  # including the hashed ones


@frozen
class PhotoSet:
    directory: str  # below the data root
    repository: Repository
    credit: str
    terms: str
    downscaled_size: int = 0  # in pixels, if the photos are stored smaller than published
    unhashed_files: Mapping[str, UnhashedFiles] = field(factory=dict)  # by subdirectory

    @property
    def credits(self) -> Credit:
        source = f"https://github.com/{self.repository.name}/tree/{self.repository.commit}"
        return Credit(self.credit, self.terms, source)


_DEBRUINE_REPOSITORY = Repository("debruine/webmorphR.stim", "fa8b78fda2d659bb74ce62fcd99c4407551d2a77")
PHOTO_SETS = {
    "canada": PhotoSet(
        "portraits/canada", _DEBRUINE_REPOSITORY, "Young Adult White Faces, DeBruine & Jones 2017", "CC BY"
    ),
    "3dsk": PhotoSet(
        "portraits/3dsk",
        _DEBRUINE_REPOSITORY,
        "3DSK set, DeBruine & Jones 2020",
        'labelled CC BY; its README adds "educational use"',
    ),
    "congress-2015": PhotoSet(
        "congress/2015",
        Repository("Hainish/congress-images-225x275", "20531e981f99cd8fd42023d3e71000582f2e04c2"),
        "Official portraits of members of the US Congress, 2015",
        "works of the US government; public domain, as unitedstates/images states",
    ),
    "congress-2024": PhotoSet(
        "congress/2024",
        Repository("vharnathka/cse151a", "daf08d6d3b8e105645c244071b27986ca0052db0"),
        "Official portraits of members of the US Congress, 2024",
        "works of the US government; the copy's owner states no licence",
    ),
    "brazil": PhotoSet(
        "portraits/brazil",
        Repository("lsfcin/voti", "34cd4ffc99e728d55bb9ed3b43a2b8ad570b5dde"),
        "Portraits of federal deputies, National Congress of Brazil",
        "for public use with attribution, according to the repository's README",
    ),
    "nigeria": PhotoSet(
        "portraits/nigeria",
        Repository("theyworkforyou/shineyoureye-images", "555f7a7b568929ac0ffaa49ab28cdb7f38d71fbf"),
        "Portraits of Nigerian legislators and governors, Shine Your Eye",
        "no licence stated",
    ),
    "thailand": PhotoSet(
        "portraits/thailand",
        Repository("wevisdemo/they-work-for-us", "847a6157c3ef9b06b7851684ba2a85b530f1e3dd"),
        "Portraits of members of Thailand's parliament, WeVis",
        "WeVis's terms of use, which the grl project has not read",
    ),
    "ffhq": PhotoSet(
        "portraits/ffhq",
        Repository("VillyGH/FaceFlow", "61fa0c8cfb80abc359f03def944f365c5dfdad11"),
        "Flickr-Faces-HQ (FFHQ), Karras, Laine & Aila 2019",
        "CC BY-NC-SA 4.0; a third party's copy",
    ),
    "stylegan2-faces": PhotoSet(
        "stylegan2-faces",
        Repository("junguler/TPDNE_example_images", "d84b84463f41878c6ae78025667513cae9532aea"),
        "Faces drawn by StyleGAN2, reduced to 512 px",
        "no licence stated; the generator is for non-commercial use",
        downscaled_size=512,
    ),
    "frll": PhotoSet(
        "FRLL-Morphs/facelab_london/raw",
        _DEBRUINE_REPOSITORY,
        "Face Research Lab London Set, DeBruine & Jones 2017",
        "CC BY 4.0",
        unhashed_files={
            "neutral": UnhashedFiles(r"inst/neutral_front/(\d{3}_03\.jpg)", 102),
            "smiling": UnhashedFiles(r"inst/smiling_front/(\d{3}_08\.jpg)", 102),
        },
    ),
}
PHOTO_SET_GROUPS = {
    "portraits": ("canada", "3dsk"),
    "congress": ("congress-2015", "congress-2024"),
    "training": tuple(name for name in PHOTO_SETS if name != "frll"),
    "all": tuple(PHOTO_SETS),
}

_AUTHORS_SOURCE = "Source: its authors, on request. Terms: theirs"
# The sets that `grl data fetch` does not download, by their directory in the bundled recipes.
_MANUAL_SOURCES = {
    "Twins": "Source: its authors (O'Haire, Soleymani, Dawson & Nasrabadi, IJCB 2022). Terms: restricted. "
    "The recipe grl_paper_open trains the same method on open portraits",
    "FFHQ": "Source: https://github.com/NVlabs/ffhq-dataset, or 602 of its photos with `grl data fetch ffhq` "
    "and --set style.folder=portraits/ffhq. Terms: CC BY-NC-SA 4.0",
    "FRLL-Morphs": "Source: the morphs from Idiap, https://zenodo.org/records/4415159, and the bona fide "
    "photos with `grl data fetch frll`. Terms: morphs reported as CC BY-SA 4.0; photos CC BY 4.0",
    "FERET-Morphs": "Source: made from NIST's FERET photos. Terms: needs the FERET licence",
    "FRGC-Morphs": "Source: made from NIST's FRGC photos. Terms: needs the FRGC licence",
    "FRGC-Morphs-scans": "Source: your own prints and scans of FRGC-Morphs. Terms: needs the FRGC licence",
    "MIPGAN": _AUTHORS_SOURCE,
    "VISAPP17": _AUTHORS_SOURCE,
    "LMA-DRD": _AUTHORS_SOURCE,
    **dict.fromkeys(("Congress-Morphs", "World-Morphs"), "Source: not published; a grl development set"),
}


def describe_source(recipe_path: str) -> str | None:
    """Return where the known set at `recipe_path`, relative to the data root, comes from, and its terms."""
    path = Path(recipe_path)
    for name, photo_set in PHOTO_SETS.items():
        if path.is_relative_to(photo_set.directory):
            return f"Source: `grl data fetch {name}` ({photo_set.credit}). Terms: {photo_set.terms}"
    return _MANUAL_SOURCES.get(path.parts[0]) if path.parts else None


def read_hash_list(name: str) -> dict[str, str]:
    """Return the SHA-256 of every photo of a set, by its path in the set's directory."""
    lines = (HASH_LIST_DIRECTORY / f"{name}.sha256").read_text(encoding="utf-8").splitlines()
    return {photo: sha256 for sha256, photo in map(str.split, lines)}
