"""Models written in the text syntax of ONNX, and held to ONNX Runtime."""

import numpy as np
import onnx.parser
import pytest

import tilewise
from small_models import run_onnxruntime


def parse(text):
    header = '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>'
    return onnx.parser.parse_model(header + text)


def build(text):
    return parse(text).SerializeToString()


def assert_agrees(contents, *feeds, device="cpu"):
    """One model takes the feeds in turn, so a plan that is wrongly reused shows."""
    model = tilewise.Model(contents, device)
    for feed in feeds:
        arrays = {name: np.asarray(value) for name, value in feed.items()}
        pairs = zip(model.run(None, arrays), run_onnxruntime(contents, arrays), strict=True)
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5, strict=True)


def assert_refused(contents, cause):
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(contents)
