"""An outlier changes only the outputs that read it, in every form of ONNX's convolutions."""

import numpy as np
import pytest

import tilewise
from quantized_models import float_model, node, weights
from small_models import random

# The operator, the input's shape, the weights' shape, and the attributes.
FORMS = {
    "1-D": ("Conv", (1, 128, 1500), (128, 128, 7), {"pads": [3, 3]}),
    "1-D dilated": ("Conv", (1, 128, 1500), (128, 128, 3), {"dilations": [3]}),
    "3-D": ("Conv", (1, 32, 4, 30, 30), (32, 32, 3, 3, 3), {"pads": [1] * 6}),
    "1-D transposed": ("ConvTranspose", (1, 128, 900), (128, 128, 16), {"strides": [4]}),
    "3-D transposed": ("ConvTranspose", (1, 32, 3, 30, 30), (32, 32, 3, 3, 3), {}),
}


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("form", FORMS)
def test_outputs_that_read_no_outlier_are_as_without_it(form, device):
    op, shape, weights_shape, attributes = FORMS[form]
    nodes = [node(op, "x w", "y", **attributes)]
    x, w = random(*shape), weights(*weights_shape)
    is_hole = np.random.default_rng(0).random(shape[2:]) < 0.003

    marks = {"x": is_hole[None, None].astype(np.float32)}
    counter = float_model(nodes, marks, {"w": np.ones_like(w[:1, :1])})
    is_clean = tilewise.Model(counter, "cpu:reference").run(None, marks)[0][0, 0] == 0
    assert 0.5 < is_clean.mean() < 1

    model = tilewise.Model(float_model(nodes, {"x": x}, {"w": w}), device)
    expected = model.run(None, {"x": x})[0][0][:, is_clean]
    for outlier in (np.nan, np.inf, -3.4e38, 65535):
        (y,) = model.run(None, {"x": np.where(is_hole, np.float32(outlier), x)})
        np.testing.assert_allclose(y[0][:, is_clean], expected, 0, 1e-4 * expected.std())
