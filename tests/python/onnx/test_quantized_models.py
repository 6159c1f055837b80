"""Whole quantised models, as ONNX Runtime's quantiser writes them, run on the integer kernels."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

import tilewise
from quantized_models import (
    IMAGE,
    as_written,
    assert_layers_agree,
    float_model,
    network,
    node,
    on_reference,
    quantize_dynamic,
    quantize_static,
    steps_of,
    weights,
)
from small_models import assert_close, assert_identical, random

INT8, UINT8 = QuantType.QInt8, QuantType.QUInt8
FORMATS = {
    "int8": {"activation_type": INT8},
    "int8 per channel": {"activation_type": INT8, "per_channel": True},
    "uint8": {"activation_type": UINT8},
    "uint8 per channel": {"activation_type": UINT8, "per_channel": True},
    "uint8 weights": {"activation_type": UINT8, "weight_type": UINT8},
}
SYMMETRIC = {"activation_type": INT8, "extra_options": {"ActivationSymmetric": True}}
QUANTIZED_AT_LOAD = {"per_channel": True, "extra_options": {"AddQDQPairToWeight": True}}


def assert_runs_as_integers(cli, model):
    first, *inner, last = steps_of(cli, model)
    assert (first["op"], last["op"]) == ("Quantize", "Dequantize")
    for step in inner:
        assert {tensor["type"] for tensor in step["outputs"]} <= {"int8", "uint8"}, step
        assert step["inputs"][0]["type"] in {"int8", "uint8"}, step


def assert_near_floats(model, original):
    (exact,) = tilewise.Model(original).run(None, IMAGE)
    assert_close(tilewise.Model(model).run(None, IMAGE)[0], exact, 0.05)


@pytest.mark.parametrize(
    "options",
    [*FORMATS.values(), SYMMETRIC, QUANTIZED_AT_LOAD],
    ids=[*FORMATS, "symmetric", "float weights"],
)
def test_a_qdq_network_runs_as_integers_from_end_to_end(cli, options):
    model = quantize_static(cli.folder, network(), IMAGE, **options)
    assert_runs_as_integers(cli, model)
    assert_layers_agree(model, IMAGE)
    assert_near_floats(model, network())


@pytest.mark.parametrize("name", FORMATS)
def test_a_qoperator_network_runs_as_integers_from_end_to_end(cli, name):
    original = network(with_deconvolution=False)
    options = {"quant_format": QuantFormat.QOperator, **FORMATS[name]}
    model = quantize_static(cli.folder, original, IMAGE, **options)
    assert_runs_as_integers(cli, model)
    # Without VNNI, ONNX Runtime's sums of uint8 times int8 saturate.
    assert_layers_agree(model, IMAGE, as_written if name == "uint8 weights" else on_reference)
    assert_near_floats(model, original)


def test_a_qoperator_softmax_agrees_with_onnxruntime(tmp_path):
    feed = {"x": random(3, 7, 4)}
    original = float_model([node("Softmax", "x", "y", axis=1)], feed, {})
    options = {"quant_format": QuantFormat.QOperator, "activation_type": UINT8}
    model = quantize_static(tmp_path, original, feed, **options)
    assert b"QLinearSoftmax" in model
    assert_layers_agree(model, feed)


DYNAMIC = {
    "matrix": (node("MatMul", "x w", "y"), (5, 33), (33, 19)),
    "one row": (node("MatMul", "x w", "y"), (1, 33), (33, 19)),
    "batch": (node("MatMul", "x w", "y"), (2, 3, 33), (33, 19)),
    "image": (node("Conv", "x w", "y"), (2, 3, 6, 7), (5, 3, 3, 2)),
    "padded": (
        node("Conv", "x w", "y", pads=[2, 0, 1, 3], strides=[2, 1], dilations=[1, 2], group=2),
        (2, 4, 6, 7),
        (6, 2, 3, 2),
    ),
    "line": (node("Conv", "x w", "y", auto_pad="SAME_UPPER"), (2, 3, 9), (5, 3, 4)),
}


@pytest.mark.parametrize("weight_type", [INT8, UINT8])
@pytest.mark.parametrize("name", DYNAMIC)
def test_a_dynamically_quantised_product_runs_on_the_integer_kernels(cli, name, weight_type):
    product, input_shape, weights_shape = DYNAMIC[name]
    feed = {"x": random(*input_shape)}
    original = float_model([product], feed, {"w": weights(*weights_shape)})
    per_channel = product.op_type == "MatMul" and weight_type == INT8
    model = quantize_dynamic(cli.folder, original, weight_type=weight_type, per_channel=per_channel)
    steps = [step for step in steps_of(cli, model) if step["op"] != "Copy"]
    # A line's sums lose an axis before they are scaled, which keeps the Cast and the Mul apart.
    last = steps[-3 if name == "line" else -1]
    assert last["op"] == ("BlockMatMul" if product.op_type == "MatMul" else "QuantizedConv2d")
    assert last["outputs"][0]["type"] == ("int32" if name == "line" else "float32")

    (y,) = tilewise.Model(model).run(None, feed)
    assert_identical(y, on_reference(model, feed)[0])
    assert_close(y, tilewise.Model(original).run(None, feed)[0], 0.03)
    if weight_type == UINT8:
        np.testing.assert_allclose(y, as_written(model, feed)[0], rtol=1e-6)
