"""Every grl command imports this file, so it imports no torch."""

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


@frozen
class CosineOptions:
    margin: float = field(default=0.0, validator=between(0, 1))


@hookimpl
def grl_components() -> list[Component]:
    return [
        Component(
            kind=Kind.CONSISTENCY_LOSS,
            name="cosine",
            summary="Cosine distance between the views' features",
            factory="grl_example.cosine:Cosine",
            options=CosineOptions,
        )
    ]
