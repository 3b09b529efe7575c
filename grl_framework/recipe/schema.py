"""Every key of a recipe. The field names are stored in recipes, detector files and cache keys."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from attrs import Factory, field, frozen

from grl_framework.fileio.paths import expand_user_path
from grl_framework.plugin import Context, Kind, between
from grl_framework.plugin.registry import Registries

Range = tuple[float, float]
_validate_fraction = between(0, 1)


def _validate_positive(_instance: Any, _attribute: Any, value: float) -> None:
    if value <= 0:
        raise ValueError(f"must be above 0, not {value:g}")


def _validate_patch_multiple(_instance: Any, _attribute: Any, value: int) -> None:
    if value % 14:
        raise ValueError(f"must be a multiple of 14, the patch size, not {value}")


@frozen(kw_only=True)
class ComponentConfig:
    """A table that selects a component. Keys that are not fields here are the component's options."""

    kind: ClassVar[Kind]
    default_use: ClassVar[str] = ""  # if empty, the table's name
    optional: ClassVar[bool] = True  # whether `enabled = false` may disable it

    use: str
    enabled: bool = True
    options: Any = None

    def build(self, registries: Registries, context: Context) -> Any:
        return registries.get(self.kind, self.use).build(self.options, context)


@frozen(kw_only=True)
class BackboneConfig(ComponentConfig):
    kind = Kind.BACKBONE
    default_use = "convnext"
    optional = False


@frozen(kw_only=True)
class AlignerConfig(ComponentConfig):
    kind = Kind.ALIGNER
    default_use = "mtcnn"
    optional = False


@frozen(kw_only=True)
class RecogniserConfig(ComponentConfig):
    kind = Kind.RECOGNISER
    default_use = "dlib"
    optional = False


@frozen(kw_only=True)
class DatasetConfig(ComponentConfig):
    kind = Kind.DATASET

    path: str = ""
    attacks: tuple[str, ...] = ()
    held_out: bool = False
    repeats: int = field(default=1, validator=between(1, 1000))


@frozen(kw_only=True)
class MorpherConfig(ComponentConfig):
    kind = Kind.MORPHER

    weight: float = field(default=1.0, validator=_validate_positive)
    pool: int = field(default=200, validator=between(2))
    count: int = field(default=1000, validator=between(1))
    per_photo: float = field(default=0.0, validator=between(0))
    whole_photo: bool = False


@frozen(kw_only=True)
class StyleConfig(ComponentConfig):
    kind = Kind.STYLE_TRANSFER
    default_use = "wavelet"

    probability: float = field(default=0.5, validator=_validate_fraction)
    folder: str = ""
    count: int = field(default=100, validator=between(1))


@frozen(kw_only=True)
class LossConfig(ComponentConfig):
    kind = Kind.CONSISTENCY_LOSS

    weight: float = field(default=0.1, validator=between(0))


@frozen
class FacesConfig:
    aligner: AlignerConfig
    size: int = field(default=224, validator=between(32, 2048))
    crop_size: int = field(default=320, validator=between(32, 2048))
    eye_distance: float = field(default=0.33, validator=between(0.1, 0.7))

    @property
    def frame_size(self) -> int:
        """The crop with a margin, from which augmentation samples shifted and rotated crops."""
        return self.crop_size + 2 * round(self.crop_size / 16)


@frozen
class DataConfig:
    train: Mapping[str, DatasetConfig] = Factory(dict)
    test: Mapping[str, DatasetConfig] = Factory(dict)
    validation: float = field(default=0.15, validator=between(0, 0.5))
    held_out: float = field(default=0.0, validator=between(0, 0.9))
    split_seed: int = field(default=0, validator=between(0))


@frozen
class PairsConfig:
    self_morph: float = field(default=0.3, validator=_validate_fraction)
    other_tool: float = field(default=0.3, validator=_validate_fraction)
    look_alikes: float = field(default=0.0, validator=_validate_fraction)
    alpha: Range = field(default=(0.35, 0.65), validator=_validate_fraction)


@frozen
class AugmentConfig:
    """Applied to both classes alike, after morphing. Plain numbers are probabilities unless noted."""

    mirror: float = field(default=0.5, validator=_validate_fraction)
    geometry: float = field(default=1.0, validator=between(0, 3))  # a strength
    reshape: float = field(default=0.3, validator=between(0, 5))  # a strength
    rescale: float = field(default=0.0, validator=_validate_fraction)
    rescale_range: Range = field(default=(0.45, 1.0), validator=between(0.1, 1))
    colour: float = field(default=0.5, validator=between(0, 2))  # a strength
    tone: float = field(default=0.0, validator=_validate_fraction)
    tone_brightness: Range = field(default=(0.45, 0.77), validator=between(0.05, 2))
    tone_gamma: Range = field(default=(1.0, 2.2), validator=between(0.2, 5))
    tone_saturation: Range = field(default=(0.15, 0.5), validator=between(0, 2))
    retouch: float = field(default=0.0, validator=_validate_fraction)
    sharpen: float = field(default=0.0, validator=_validate_fraction)
    blur: float = field(default=0.1, validator=_validate_fraction)
    print_scan: float = field(default=0.0, validator=_validate_fraction)
    noise: float = field(default=0.2, validator=_validate_fraction)
    noise_range: Range = field(default=(1.0, 4.0), validator=between(0, 50))
    greyscale: float = field(default=0.0, validator=_validate_fraction)
    jpeg2000: float = field(default=0.0, validator=_validate_fraction)
    jpeg: float = field(default=0.7, validator=_validate_fraction)
    jpeg_quality: tuple[int, int] = field(default=(35, 98), validator=between(1, 100))
    jpeg_scale: Range = field(default=(0.65, 1.0), validator=between(0.1, 1))
    thumbnail: float = field(default=0.0, validator=_validate_fraction)
    thumbnail_size: tuple[int, int] = field(default=(56, 128), validator=between(16, 2048))


@frozen
class CaptureConfig:
    """Another camera, simulated on a photo and on both parents of its morph, before morphing."""

    probability: float = field(default=0.0, validator=_validate_fraction)
    rescale: float = field(default=0.5, validator=_validate_fraction)
    rescale_range: Range = field(default=(0.4, 0.9), validator=between(0.1, 1))
    lighting: float = field(default=0.5, validator=_validate_fraction)
    noise: float = field(default=0.5, validator=_validate_fraction)
    noise_range: Range = field(default=(1.0, 9.0), validator=between(0, 50))
    retouch: float = field(default=0.2, validator=_validate_fraction)
    print_scan: float = field(default=0.08, validator=_validate_fraction)
    sharpen: float = field(default=0.3, validator=_validate_fraction)
    blur: float = field(default=0.15, validator=_validate_fraction)
    jpeg: float = field(default=0.5, validator=_validate_fraction)
    jpeg_quality: tuple[int, int] = field(default=(55, 98), validator=between(1, 100))


@frozen
class ObjectiveConfig:
    temperature: float = field(default=1.0, validator=_validate_positive)
    auxiliary_heads: bool = True
    embedding_width: int = field(default=128, validator=between(1, 4096))


@frozen
class TrainingConfig:
    start_from: str = ""
    epochs: float = field(default=10.0, validator=_validate_positive)
    max_steps: int = field(default=0, validator=between(0))
    batch_size: int = field(default=16, validator=between(1))
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = field(default=2e-4, validator=_validate_positive)
    momentum: float = field(default=0.9, validator=between(0, 0.999))
    weight_decay: float = field(default=0.05, validator=between(0))
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    warmup: float = field(default=0.05, validator=_validate_fraction)
    clip_gradient: float = field(default=1.0, validator=between(0))
    average_decay: float = field(default=0.0, validator=_validate_fraction)
    validations: int = field(default=5, validator=between(0, 1000))


@frozen
class TextureConfig:
    """The expert for generated faces, which scores beside the backbone. The table enables it."""

    enabled: bool = True
    pretrained: bool = True
    size: int = field(default=154, validator=[between(28, 518), _validate_patch_multiple])
    blocks: int = field(default=5, validator=between(1, 12))
    views: int = field(default=4000, validator=between(0, 1_000_000))
    generated: float = field(default=0.6, validator=_validate_fraction)
    weight: float = field(default=1.0, validator=_validate_positive)


@frozen
class EvaluationConfig:
    bpcer: float = field(default=0.05, validator=between(0, 0.99))
    conditions: tuple[str, ...] = ()
    mirror_average: bool = False
    deploy: Literal["float32", "int8"] = "float32"


@frozen
class DifferentialConfig:
    """The stage that scores pairs. The table enables it."""

    enabled: bool = True
    bpcer: float = field(default=0.05, validator=between(0, 0.99))
    morphs: int = field(default=2000, validator=between(100))
    views: int = field(default=800, validator=between(20))
    test: str = ""


@frozen
class RuntimeConfig:
    """Execution settings, which may change when a run is resumed."""

    device: str = "auto"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    compile: Literal["auto", "on", "off"] = "auto"
    workers: int = field(default=-1, validator=between(-1, 256))
    micro_batch_size: int = field(default=0, validator=between(0))
    grad_checkpointing: bool = False
    checkpoint_seconds: float = field(default=60.0, validator=between(0))
    weights: str = ""

    def create_context(self, device: str = "cpu") -> Context:
        return Context(device, weights=expand_user_path(self.weights)) if self.weights else Context(device)


@frozen
class StudyConfig:
    """Variants of the recipe, each a list of `key=value` overrides, run over several seeds."""

    variants: Mapping[str, tuple[str, ...]] = Factory(dict)
    run: tuple[str, ...] = ()
    seeds: tuple[int, ...] = (0,)


@frozen(kw_only=True)
class Recipe:
    description: str = ""
    limits: tuple[str, ...] = ()  # sentences for the detector's card
    seed: int = field(default=0, validator=between(0, 2**32))
    data: DataConfig = Factory(DataConfig)
    faces: FacesConfig
    backbone: BackboneConfig
    recogniser: RecogniserConfig
    morphs: Mapping[str, MorpherConfig] = Factory(dict)
    self_morphs: Mapping[str, MorpherConfig] = Factory(dict)
    pairs: PairsConfig = Factory(PairsConfig)
    style: StyleConfig
    capture: CaptureConfig = Factory(CaptureConfig)
    augment: AugmentConfig = Factory(AugmentConfig)
    objective: ObjectiveConfig = Factory(ObjectiveConfig)
    losses: Mapping[str, LossConfig] = Factory(dict)
    training: TrainingConfig = Factory(TrainingConfig)
    texture: TextureConfig = TextureConfig(enabled=False)
    evaluation: EvaluationConfig = Factory(EvaluationConfig)
    differential: DifferentialConfig = DifferentialConfig(enabled=False)
    runtime: RuntimeConfig = Factory(RuntimeConfig)
    study: StudyConfig = Factory(StudyConfig)

    @property
    def uses_style_mixup(self) -> bool:
        return self.style.enabled and self.style.probability > 0

    @property
    def uses_self_morphs(self) -> bool:
        return bool(self.self_morphs) and self.pairs.self_morph > 0
