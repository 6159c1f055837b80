"""Where float operators between quantisers become integer ones, and where they must not."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tilewise
from quantized_models import (
    as_written,
    assert_layers_agree,
    float_model,
    integers,
    node,
    on_reference,
    operators_of,
    weights,
)
from small_models import assert_close, assert_identical, port, random, serialize

FEED = {"x": random(2, 4, 6, 5)}
X_SCALE, W_SCALES = np.float32(0.03), np.linspace(0.001, 0.002, 6, dtype=np.float32)
CONSTANTS = {
    **{"s": X_SCALE, "z": np.uint8(120), "other_s": np.float32(0.045), "other_z": np.uint8(99)},
    **{"axis_s": W_SCALES[:4] * 20, "axis_z": np.full(4, 120, np.uint8)},
    **{"w8": integers("int8", 6, 4, 3, 3), "ws": W_SCALES, "wz": np.zeros(6, np.int8)},
    **{"float_w": weights(6, 4, 3, 3) / 4, "float_b": random(6), "three": np.float32(3)},
    "whole_b": np.float32([-900, 0, 77, 5000, 1, -3]) * (X_SCALE * W_SCALES),
    "huge_b": np.float32([2**31 - 256] * 6) * (X_SCALE * W_SCALES),
    "unequal_z": integers("int8", 6),
    "doubling": np.float32([1, 1, 2, 2]),
    "pads": np.int64([0, 0, 1, 0, 0, 0, 0, 2]),
}


def qdq(x, y, parameters="s z", back=None, **attributes):
    return [
        node("QuantizeLinear", f"{x} {parameters}", f"{y}_integers", **attributes),
        node("DequantizeLinear", f"{y}_integers {back or parameters}", y, **attributes),
    ]


WEIGHTS = node("DequantizeLinear", "w8 ws wz", "w", axis=0)
START = [*qdq("x", "a"), WEIGHTS]
END = qdq("b", "y", "other_s other_z")
FUSED = ["Quantize", "QuantizedConv2d", "Dequantize"]

# The nodes, and the operators that they come to.
GRAPHS = {
    "float weights, as PyTorch exports them": (
        [
            *qdq("x", "a"),
            *qdq("float_w", "w", "ws wz", axis=0),
            node("Conv", "a w whole_b", "sums"),
            node("Relu", "sums", "b"),
            *END,
        ],
        FUSED,
    ),
    "a bias that is not whole": (
        [*START, node("Conv", "a w float_b", "b"), *END],
        ["Quantize", "QuantizedConv2d", "Add", "Quantize", "Dequantize"],
    ),
    "a bias that would make the sums wrap around": (
        [*START, node("Conv", "a w huge_b", "b"), *END],
        ["Quantize", "QuantizedConv2d", "Add", "Quantize", "Dequantize"],
    ),
    "a product with two readers": (
        [*START, node("Conv", "a w", "b"), *qdq("b", "c"), node("Add", "b c", "y")],
        ["Quantize", "QuantizedConv2d", "Quantize", "Dequantize", "Add"],
    ),
    "other parameters on the way back": (
        [*qdq("x", "a", back="other_s other_z"), WEIGHTS, node("Conv", "a w", "b"), *END],
        FUSED,
    ),
    "nearest upsampling": (
        [*qdq("x", "a"), helper.make_node("Resize", ["a", "", "doubling"], ["b"]), *qdq("b", "y")],
        ["Quantize", "Resize", "Dequantize"],
    ),
    "quantised again alike": ([*qdq("x", "b"), *qdq("b", "y")], ["Quantize", "Dequantize"]),
    "quantised again otherwise": ([*qdq("x", "b"), *END], ["Quantize", "Lookup", "Dequantize"]),
    "a formula of one tensor": (
        [
            *qdq("x", "a"),
            node("Add", "a three", "shifted"),
            node("Tanh", "shifted", "gate"),
            node("Mul", "a gate", "b"),
            *END,
        ],
        ["Quantize", "Lookup", "Dequantize"],
    ),
    "a pad that is not zero": (
        [*qdq("x", "a"), node("Pad", "a pads three", "b"), *END],
        ["Quantize", "Dequantize", "Pad", "Quantize", "Dequantize"],
    ),
    "weights with a zero point for each channel": (
        [
            *qdq("x", "a"),
            node("DequantizeLinear", "w8 ws unequal_z", "w", axis=0),
            node("Conv", "a w", "b"),
            *END,
        ],
        [
            *("Quantize", "QuantizedConv2d", "Multiply", "QuantizedConv2d", "Subtract", "Cast"),
            *("Multiply", "Quantize", "Dequantize"),
        ],
    ),
    "weights alone, with a zero point for each channel": (
        [node("DequantizeLinear", "w8 ws unequal_z", "w", axis=0), node("Conv", "x w", "y")],
        ["Conv2d"],
    ),
    "weights alone": ([WEIGHTS, node("Conv", "x w float_b", "y")], ["Conv2d"]),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_keeps_its_meaning(cli, name):
    nodes, operators = GRAPHS[name]
    model = float_model(nodes, FEED, CONSTANTS)
    assert operators_of(cli, model) == operators
    if "Quantize" in operators:
        assert_layers_agree(model, FEED)
    assert_close(tilewise.Model(model).run(None, FEED)[0], as_written(model, FEED)[0], 2e-3)


def test_a_product_that_is_also_an_output_keeps_its_floats():
    nodes = [*START, node("Conv", "a w whole_b", "sums"), node("Relu", "sums", "b"), *END]
    for outputs in [("sums", "y"), ("b", "y"), ("a", "w", "b")]:
        model = float_model(nodes, FEED, CONSTANTS, outputs)
        results = zip(tilewise.Model(model).run(None, FEED), as_written(model, FEED), strict=True)
        for name, (ours, theirs) in zip(outputs, results, strict=True):
            assert_close(ours, theirs, 2e-3 if name == "y" else 1e-6)


def test_activations_with_a_scale_for_each_channel_are_multiplied_as_floats(cli):
    nodes = [
        *qdq("x", "a", "axis_s axis_z"),
        node("Transpose", "a", "turned", perm=[0, 1, 3, 2]),
        WEIGHTS,
        node("Conv", "turned w", "b"),
        *END,
    ]
    model = float_model(nodes, FEED, CONSTANTS)
    assert "Conv2d" in operators_of(cli, model)
    assert_layers_agree(model, FEED)


def test_scales_along_the_depth_are_not_taken_for_those_of_the_columns():
    feed = {"x": random(3, 6)}
    nodes = [*qdq("x", "a"), WEIGHTS, node("MatMul", "a w", "y")]
    model = float_model(nodes, feed, {**CONSTANTS, "w8": integers("int8", 6, 6)})
    assert_close(tilewise.Model(model).run(None, feed)[0], as_written(model, feed)[0])


def test_sums_too_long_for_32_bits_do_not_wrap_around():
    feed = {"x": np.full((1, 70_000), 255, np.float32)}
    nodes = [*qdq("x", "a"), node("DequantizeLinear", "w8 s", "w"), node("MatMul", "a w", "y")]
    constants = {"s": np.float32(1), "z": np.uint8(0), "w8": np.full((70_000, 2), 127, np.int8)}
    (y,) = tilewise.Model(float_model(nodes, feed, constants)).run(None, feed)
    np.testing.assert_allclose(y, 70_000 * 255 * 127, rtol=1e-3)


def test_the_maximum_of_pads_alone_stays_below_every_integer():
    pool = node("MaxPool", "a", "y", kernel_shape=[1, 2], dilations=[1, 6], pads=[0, 1, 0, 1])
    model = float_model([*qdq("x", "a"), pool], FEED, CONSTANTS)
    assert_identical(tilewise.Model(model).run(None, FEED)[0], on_reference(model, FEED)[0])


def test_an_empty_batch_gives_an_empty_result_and_spoils_no_other():
    nodes = [*START, node("Conv", "a w whole_b", "b"), *END]
    constants = {name: np.asarray(value) for name, value in CONSTANTS.items()}
    model = serialize(nodes, [port("x", ["n", 4, 6, 5])], [port("y", None)], constants)
    ours = tilewise.Model(model)
    assert ours.run(None, {"x": FEED["x"][:0]})[0].shape == (0, 6, 4, 3)
    assert_close(ours.run(None, FEED)[0], as_written(model, FEED)[0], 2e-3)


def test_an_embedding_is_gathered_before_it_is_dequantised(cli):
    feed = {"x": np.int64([[7, 0, 7], [3, 99, 4]])}
    nodes = [node("DequantizeLinear", "table s z", "real"), node("Gather", "real x", "y")]
    model = float_model(nodes, feed, {**CONSTANTS, "table": integers("uint8", 100, 8)})
    assert operators_of(cli, model) == ["Gather", "Dequantize"]
    assert_identical(tilewise.Model(model).run(None, feed)[0], as_written(model, feed)[0])


def test_dequantised_weights_that_share_their_integers_keep_their_own_scales(cli):
    feed = {"x": random(3, 6)}
    nodes = [
        node("DequantizeLinear", "w8 ws wz", "by_row", axis=0),
        node("DequantizeLinear", "w8 ws wz", "by_column", axis=1),
        node("DequantizeLinear", "w8 s", "as_a_whole"),
        node("Gemm", "x by_row", "a", transB=1),
        node("Gemm", "a by_row", "b"),
        node("MatMul", "b by_column", "c"),
        node("MatMul", "c as_a_whole", "y"),
    ]
    model = float_model(nodes, feed, {**CONSTANTS, "w8": integers("int8", 6, 6)})
    assert operators_of(cli, model) == ["MatMul"] * 4
    assert_close(tilewise.Model(model).run(None, feed)[0], as_written(model, feed)[0])


@pytest.mark.parametrize(
    ("op", "attributes", "cause"),
    [
        ("QLinearGlobalAveragePool", {"channels_last": 1}, "channels_last"),
        ("QLinearReduceMean", {}, "com.microsoft.QLinearReduceMean"),
        ("Sum", {}, "com.microsoft.Sum"),
    ],
)
def test_what_is_missing_of_onnxruntimes_own_operators_is_refused(op, attributes, cause):
    only = helper.make_node(op, ["x", *"szsz"], ["y"], domain="com.microsoft", **attributes)
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(float_model([only], {"x": integers("uint8", 1, 2, 3, 3)}, CONSTANTS))


@pytest.mark.parametrize("output", ["", "other_s other_z"], ids=["floats", "bytes"])
def test_qgemm_scales_its_bias_by_alpha_too(output):
    feed = {"x": integers("uint8", 5, 3)}
    inputs = f"x s z b ws zeros c {output}"
    gemm = node("QGemm", inputs, "y", domain="com.microsoft", alpha=0.5, transA=1)
    constants = {"b": integers("uint8", 5, 6), "zeros": np.full(6, 128, np.uint8)}
    constants["c"] = np.int32([-90_000, 0, 77, 50_000, 1, -3])
    model = onnx.load_from_string(float_model([gemm], feed, {**CONSTANTS, **constants}))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.output[0].ClearField("type")
    (y,) = tilewise.Model(model.SerializeToString()).run(None, feed)
    (wanted,) = as_written(model.SerializeToString(), feed)
    np.testing.assert_allclose(y, wanted, rtol=1e-5, atol=1e-6, strict=True)
