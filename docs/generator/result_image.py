"""`python -m docs.generator.result_image` draws the README's picture with the bundled detector."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from grl_framework import Detector

_DOCS_DIRECTORY = Path(__file__).parents[1]


def write_result_image(output_path: Path) -> None:
    """Write each sample photo, beside its heat map and decision, to the JPEG file `output_path`."""
    detector = Detector.load("grl_open")
    photo_paths = sorted((_DOCS_DIRECTORY / "photos").glob("*.jpg"))
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    for path, axes_pair in zip(photo_paths, figure.subplots(1, 4).reshape(2, 2), strict=True):
        result = detector.score(path)
        panels = {
            path.name: Image.open(path),
            f"decision: {result.decision}": detector.render_heat_map(result),
        }
        for axes, (title, image) in zip(axes_pair, panels.items(), strict=True):
            axes.imshow(image)
            axes.set_title(title)
            axes.set_axis_off()
    figure.savefig(output_path, dpi=100, pil_kwargs={"quality": 88})


if __name__ == "__main__":
    write_result_image(_DOCS_DIRECTORY / "images" / "result.jpg")
