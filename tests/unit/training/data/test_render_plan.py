import numpy as np
import torch

from grl_framework.training.data.render_plan import RenderPlanBuilder


class AddLevels:
    """Adds its inputs and `levels`, and crops to `size`."""

    def __init__(self):
        self.batch_sizes = []

    def apply(self, *arguments):
        *images, parameters = arguments
        self.batch_sizes.append(len(images[0]))
        size = parameters.get("size")
        return (sum(images) + parameters["levels"] / 255)[..., :size, :size]


def test_render_plan_batches_equal_operations_and_keeps_images_apart():
    crop, enlarge, combine = operations = [AddLevels() for _ in range(3)]
    enlarge.apply = lambda images, parameters: images.repeat(1, 1, 2, 2)
    builder, outputs = RenderPlanBuilder(operations, 4), []
    for index in range(3):
        stored = builder.add_operation(crop, {"size": 2, "levels": 10.0 * index}, builder.load_frame(index))
        stored = builder.add_operation(enlarge, {"size": 4}, stored)
        host_frame = builder.load_pixels(np.full((4, 4, 3), 50 * index, np.uint8))
        outputs.append(builder.add_operation(combine, {"levels": 100.0}, stored, host_frame))
    frames = torch.tensor([1, 2, 3], dtype=torch.uint8).view(3, 1, 1, 1).expand(3, 4, 4, 3)
    images = builder.build(outputs[::-1]).render(operations, lambda rows: frames[rows], torch.device("cpu"))
    expected = torch.tensor([223.0, 162, 101]).view(3, 1, 1, 1).expand(3, 3, 4, 4)
    torch.testing.assert_close(images * 255, expected)
    assert crop.batch_sizes == combine.batch_sizes == [3]
