"""Test conditions: transformations that are applied to photos before they are scored."""

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, between, hookimpl


@frozen
class JpegOptions:
    size: int = field(default=112, validator=between(10, 999))


@hookimpl
def grl_components() -> list[Component]:
    photo_conditions = [
        ("greyscale", f"{__name__}.photo_conditions:GreyscaleCondition", "Greyscale"),
        (
            "jpeg2000_chip",
            f"{__name__}.photo_conditions:PassportChipCondition",
            "A passport crop in 15 KB of JPEG 2000, as on a chip",
        ),
        ("sharpened", f"{__name__}.photo_conditions:SharpeningCondition", "An unsharp mask on both classes"),
        (
            "sharpened_morphs",
            f"{__name__}.photo_conditions:MorphSharpeningCondition",
            "An unsharp mask on the morphs only",
        ),
        ("smoothed", f"{__name__}.photo_conditions:SmoothingCondition", "A slight blur on both classes"),
    ]
    return [
        Component(
            Kind.CONDITION,
            "jpegN",
            "JPEG of the face at N px",
            f"{__name__}.crop_conditions:JpegCondition",
            JpegOptions,
        ),
        Component(
            Kind.CONDITION,
            "print_scan_simulated",
            "Print and scan (simulated)",
            f"{__name__}.crop_conditions:PrintScanCondition",
        ),
        *(Component(Kind.CONDITION, name, summary, factory) for name, factory, summary in photo_conditions),
    ]
