"""Old opsets, and what exporters write against the letter of the specification."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tilewise
from single_node import MICROSOFT, assert_agrees, assert_refused, case, ints, one_node, run
from small_models import assert_identical, random

X = random(2, 3, 3, 3)
THREE = np.float32([1, 2, 4])
CHANNELS = THREE[:, None, None]
STATISTICS = [THREE, -THREE, THREE / 2, THREE * 2]
SAME = {"auto_pad": "SAME_UPPER", "pads": [1, 1, 1, 1]}
WIDE = {"kernel_shape": [2, 5], "strides": [2, 4]}
QUANTIZATION = [np.float32(0.05), np.uint8(128), np.float32(1 / 256), np.uint8(0)]
BYTES = np.uint8(np.clip(X * 30 + 128, 0, 255))


@pytest.mark.parametrize(
    ("op", "operands", "options", "expected"),
    [
        ("Add", [X, THREE], {"broadcast": 1}, X + THREE),
        ("Sub", [X, THREE], {"broadcast": 1, "axis": 1, "consumed_inputs": [0, 0]}, X - CHANNELS),
        ("Less", [X, X[:, :, 0, 0]], {"broadcast": 1, "axis": 0}, np.less(X, X[:, :, :1, :1])),
        ("PRelu", [X, THREE], {}, np.where(X < 0, X * CHANNELS, X)),
        ("Cast", [THREE], {"to": "INT64"}, ints(1, 2, 4)),
        ("Reshape", [X], {"shape": [0, -1]}, X.reshape(2, -1)),
        ("Concat", [X, X], {}, np.concatenate([X, X], 1)),
        ("Pad", [THREE], {"paddings": [1, 2]}, np.pad(THREE, (1, 2))),
        ("Tile", [X, np.float32(2), np.float32(1)], {}, np.tile(X, (1, 2, 1, 1))),
        ("Upsample", [X], {"height_scale": 2.0, "width_scale": 1.0}, X.repeat(2, 2)),
        ("Dropout", [X], {"is_test": 1}, X),
        ("Gemm", [CHANNELS[1], THREE[None], THREE], {"broadcast": 1}, THREE[None] * 3),
        ("GlobalLpPool", [-THREE[None, None]], {"p": 1.0}, np.float32([[[7]]])),
    ],
)
def test_the_first_opset_has_its_own_forms(op, operands, options, expected):
    assert_identical(run(op, *operands, opset=1, **options), expected)


def test_a_file_from_before_opsets_and_attribute_types_loads():
    contents, feed = one_node("LeakyRelu", -THREE, alpha=0.5)
    model = onnx.load_from_string(contents)
    model.ir_version = 1
    model.ClearField("opset_import")
    model.graph.node[0].attribute[0].ClearField("type")
    assert_identical(tilewise.Model(model.SerializeToString()).run(None, feed)[0], -THREE / 2)


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        case("Relu", X, __origin="layer 3"),
        case("ReduceSum", X, ints(1, -3, 2)),
        case("Squeeze", X[:1], ints(0, 0)),
        case("Concat", np.zeros((1, 0), "f"), X[0, 0], axis=1, fed=2),
        case("MaxPool", X, kernel_shape=[3, 3], **SAME),
        case("MaxPool", X, outputs=2, **WIDE),
        case("AveragePool", X, **WIDE),
        case("BatchNormalization", X, *STATISTICS, training_mode=1, momentum=0.7, outputs=3),
    ],
)
def test_it_takes_what_onnxruntime_takes(op, operands, options):
    assert_agrees(*one_node(op, *operands, **options))


def test_a_convolution_may_repeat_what_auto_pad_says():
    weights = random(2, 3, 3, 3, seed=1)
    assert_identical(run("Conv", X, weights, **SAME), run("Conv", X, weights, pads=[1] * 4))
    assert_refused("Conv", [X, weights], SAME | {"pads": [0, 1, 1, 1]}, "disagree")


def test_a_concat_skips_only_parts_that_add_nothing():
    assert_identical(run("Concat", np.zeros(0, "f"), X, axis=2), X)
    assert_refused("Concat", [np.zeros((0, 2), "f"), X[0, 0]], {"axis": 1}, "Concat")


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("options", [{}, {"axis": 1}])
def test_qlinear_softmax_goes_by_its_own_opset_and_defaults_to_the_last_axis(opset, options):
    contents, feed = one_node("QLinearSoftmax", BYTES, *QUANTIZATION, domain=MICROSOFT, **options)
    model = onnx.load_from_string(contents)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    del model.opset_import[0]
    [actual] = tilewise.Model(model.SerializeToString()).run(None, feed)
    axes = 3 if not options else (1, 2, 3) if opset < 13 else 1
    powers = np.exp(BYTES * 0.05)
    assert np.abs(actual - powers / powers.sum(axes, keepdims=True) * 256).max() <= 0.501


def test_a_model_that_names_only_another_domain_has_the_standard_operators_too():
    contents, feed = one_node("Squeeze", X[:1], ints(0))
    model = onnx.load_from_string(contents)
    del model.opset_import[0]
    assert_agrees(model.SerializeToString(), feed)


def test_a_second_graph_field_adds_to_the_first():
    contents, feed = one_node("Neg", X)
    more = onnx.ModelProto()
    more.graph.node.append(helper.make_node("Abs", ["y0"], ["z"]))
    more.graph.output.append(helper.make_empty_tensor_value_info("z"))
    assert_agrees(contents + more.SerializeToString(), feed)
