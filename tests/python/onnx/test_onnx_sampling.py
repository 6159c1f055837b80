"""What the attributes of GridSample and RoiAlign mean in each opset."""

import numpy as np
import pytest

import tilewise
from single_node import assert_agrees, ints, one_node
from small_models import random

IMAGES = random(2, 3, 6, 7)
GRID = random(2, 4, 5, 2)
BOXES = np.float32([[0, 1, 9, 8], [3.5, 2, 4, 2.5], [1, 1, 12, 10]])


@pytest.mark.parametrize("border", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("opset", "mode"),
    [(16, "bilinear"), (16, "nearest"), (16, "bicubic"), (20, "linear"), (20, "cubic")],
)
def test_grid_sample_agrees_with_onnxruntime(opset, mode, border):
    options = {"mode": mode, "padding_mode": border, "align_corners": int(opset == 16)}
    assert_agrees(*one_node("GridSample", IMAGES, np.tanh(GRID), opset=opset, fed=2, **options))


def test_a_mode_of_another_opset_is_refused():
    model, _ = one_node("GridSample", IMAGES, GRID, mode="bilinear", opset=20)
    with pytest.raises(tilewise.Error, match="linear, nearest, cubic"):
        tilewise.Model(model)


@pytest.mark.parametrize(
    "options",
    [
        {"opset": 10},
        {"opset": 16},
        {"opset": 16, "coordinate_transformation_mode": "output_half_pixel", "sampling_ratio": 2},
    ],
)
def test_roi_align_agrees_with_onnxruntime(options):
    sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    assert_agrees(*one_node("RoiAlign", IMAGES, BOXES, ints(1, 0, 1), fed=3, **sizes, **options))
