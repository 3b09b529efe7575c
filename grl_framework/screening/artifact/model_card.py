"""The model card in a detector's file: its training data, software and measured error rates."""

from typing import Self

from attrs import Factory, evolve, field, frozen

from grl_framework.screening.stored_fields import stored_as


@frozen
class CardDataset:
    """A dataset that trained or tested the detector."""

    name: str
    role: str  # "training" or "test"
    photo_count: int = field(metadata=stored_as("photos"))
    credit: str = ""
    terms: str = ""
    source: str = ""


@frozen
class CardErrorRate:
    """One attack against the bona fide photos of its test set. Rates are fractions."""

    test_set: str
    condition: str
    attack: str
    bona_fide_count: int = field(metadata=stored_as("bona_fide"))
    morph_count: int = field(metadata=stored_as("morphs"))
    eer: float
    eer_interval: tuple[float, float] | None
    auc: float
    apcer: float | None = None  # at the detector's threshold
    bpcer: float | None = None


@frozen
class CardGroupErrorRate:
    """One group of unaltered photos at the detector's threshold. Rates are fractions."""

    dataset: str  # empty for all test sets pooled
    group: str  # empty for the whole dataset
    bona_fide_count: int = field(metadata=stored_as("bona_fide"))
    morph_count: int = field(metadata=stored_as("morphs"))
    bpcer: float | None  # None if the group has no photo of that class
    apcer: float | None


@frozen
class CardPlugin:
    """A third-party component that was used in training."""

    kind: str
    name: str
    package: str
    version: str
    source_sha256: str


@frozen
class ModelCard:
    description: str = ""
    recipe: str = ""  # TOML
    datasets: tuple[CardDataset, ...] = field(default=(), metadata=stored_as("data_sets"))
    versions: dict[str, str] = Factory(dict)
    error_rates: tuple[CardErrorRate, ...] = ()
    limitations: tuple[str, ...] = field(default=(), metadata=stored_as("limits"))
    pair_error_rates: tuple[CardErrorRate, ...] = ()
    skin_tone_error_rates: tuple[CardGroupErrorRate, ...] = ()
    validation_error_rates: tuple[CardGroupErrorRate, ...] = ()  # per source of the calibration photos
    plugins: tuple[CardPlugin, ...] = ()
    weights: dict[str, str] = Factory(dict)  # the SHA-256 of each pretrained weights file, by file name

    def drop_threshold_rates(self) -> Self:
        """Return a copy without the rates that were measured at the threshold for single photos."""
        return evolve(
            self,
            error_rates=_clear_threshold_rates(self.error_rates),
            skin_tone_error_rates=(),
            validation_error_rates=(),
        )

    def drop_pair_threshold_rates(self) -> Self:
        """Return a copy without the rates that were measured at the threshold for pairs."""
        return evolve(self, pair_error_rates=_clear_threshold_rates(self.pair_error_rates))


def _clear_threshold_rates(rates: tuple[CardErrorRate, ...]) -> tuple[CardErrorRate, ...]:
    return tuple(evolve(rate, apcer=None, bpcer=None) for rate in rates)
