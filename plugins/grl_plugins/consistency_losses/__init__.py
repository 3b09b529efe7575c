"""The paper's consistency losses (Eq. 8 and 9)."""

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


@frozen
class AdversarialOptions:
    hidden_width: int = field(default=64, validator=between(1, 4096))


@hookimpl
def grl_components() -> list[Component]:
    kind = Kind.CONSISTENCY_LOSS
    return [
        Component(
            kind, "kl", "KL divergence between the views' predictions (Eq. 8)", f"{__name__}.kl:KlLoss"
        ),
        Component(
            kind, "jsd", "Jensen-Shannon divergence between their features (Eq. 9)", f"{__name__}.jsd:JsdLoss"
        ),
        Component(
            kind,
            "adversarial",
            "Features that a discriminator cannot assign to a view (Eq. 9)",
            f"{__name__}.adversarial:AdversarialLoss",
            AdversarialOptions,
        ),
    ]
