"""Products of 8-bit weights with activations that are quantised as the model runs."""

import functools

import numpy as np
import pytest
from onnx import TensorProto, helper

import tilewise
from single_node import MICROSOFT, assert_agrees, assert_node_agrees, make_model, one_node, run
from small_models import assert_close, random, run_onnxruntime

node = helper.make_node
assert_microsoft_agrees = functools.partial(assert_node_agrees, domain=MICROSOFT)

DEPTH, COLUMNS = 24, 5
X = random(2, 3, DEPTH)


def weights(dtype, by_column, shape=(DEPTH, COLUMNS), parameters=(COLUMNS,)):
    """Within 7 bits, so that ONNX Runtime's 16-bit sums do not saturate."""
    rng = np.random.default_rng(1)
    middle = 64 if dtype == np.uint8 else 0
    each = parameters if by_column else parameters[:-1]
    return {
        "w": rng.integers(middle - 60, middle + 60, shape, dtype),
        "w_scale": np.asarray(rng.uniform(0.005, 0.01, each), np.float32),
        "w_zero": rng.integers(middle - 4, middle + 4, each, dtype),
    }


QUANTIZER = node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"])


def spelled_product(y, order=1):
    return [
        node("MatMulInteger", ["q", "w", "zero", "w_zero"], [f"{y}_sums"]),
        node("Cast", [f"{y}_sums"], [f"{y}_floats"], to=TensorProto.FLOAT),
        node("Mul", ["scale", "w_scale"][::order], [f"{y}_factor"]),
        node("Mul", [f"{y}_floats", f"{y}_factor"][::order], [y]),
    ]


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_each_product_of_a_shared_quantiser_is_one_step(dtype, by_column, cli):
    fused = node(
        "MatMulIntegerToFloat",
        ["q", "w", "scale", "w_scale", "zero", "w_zero", "bias"],
        ["c"],
        domain=MICROSOFT,
    )
    nodes = [QUANTIZER, *spelled_product("a"), *spelled_product("b", order=-1), fused]
    constants = weights(dtype, by_column) | {"bias": random(COLUMNS)}
    model = make_model(nodes, {"x": X}, constants, ["a", "b", "c"], 20)
    assert_agrees(model, {"x": X})
    plan = cli.text("inspect", cli.write("model.onnx", model), "--shape", f"x=2x3x{DEPTH}")
    assert plan.count("BlockMatMul") == 3
    assert "Reduce" not in plan


def test_a_product_in_a_branch_may_share_an_outer_quantiser():
    def branch(y):
        result = helper.make_tensor_value_info(y, TensorProto.FLOAT, None)
        return helper.make_graph(spelled_product(y), y, [], [result])

    choice = node("If", ["flag"], ["y"], then_branch=branch("a"), else_branch=branch("b"))
    feed = {"x": X, "flag": np.array(True)}
    model = make_model([QUANTIZER, choice], feed, weights(np.int8, True), ["y", "q"], 20)
    assert_agrees(model, feed)


@pytest.mark.parametrize(
    ("x", "changes", "fed"),
    [
        (X, {}, ["w"]),
        (X, {}, ["w_scale", "w_zero"]),
        (X[0, 0], {}, []),
        (X[0], {"w_scale": random(3, 1)}, []),
        (X, weights(np.int8, False, (2, DEPTH, COLUMNS)), []),
    ],
    ids=["fed weights", "fed scales", "vector", "scales of rows", "two matrices"],
)
def test_unusual_products_keep_their_meaning(x, changes, fed):
    constants = weights(np.int8, True) | changes
    feed = {"x": x} | {name: constants.pop(name) for name in fed}
    assert_agrees(make_model([QUANTIZER, *spelled_product("y")], feed, constants, ["y"], 20), feed)


@pytest.mark.parametrize("fed", [1, 2])
@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_fused_products(dtype, by_column, fed):
    w, scale, zero = weights(dtype, by_column).values()
    bias = random(COLUMNS)
    assert_microsoft_agrees("DynamicQuantizeMatMul", X, w, scale, fed=fed)
    assert_microsoft_agrees("DynamicQuantizeMatMul", X, w, scale, zero, bias, fed=fed)
    operands = [(X * 30 + 128).astype(np.uint8), w, np.float32(0.02), scale]
    assert_microsoft_agrees("MatMulIntegerToFloat", *operands, fed=fed)
    assert_microsoft_agrees("MatMulIntegerToFloat", *operands, np.uint8(125), zero, bias, fed=fed)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize(("direction", "count"), [("reverse", 1), ("bidirectional", 2)])
def test_a_quantised_lstm_is_the_lstm_of_its_real_weights(direction, count, by_column):
    hidden = 4
    stored = []
    for depth in (DEPTH, hidden):
        w, scale, zero = weights(np.uint8, by_column, (count, depth, 16), (count, 16)).values()
        stored.append((w, scale, np.full_like(zero, 62)))  # ONNX Runtime takes only one value
    real = [
        ((w - np.float32(62)) * scale.reshape(count, 1, -1)).swapaxes(1, 2)
        for w, scale, _ in stored
    ]
    (w, *w_parameters), (r, *r_parameters) = stored
    states = [random(count, 3, hidden, seed=seed) for seed in (1, 2)]
    rest = [random(count, 8 * hidden), np.array([2, 1, 2], np.int32), *states, random(count, 12)]
    options = {"hidden_size": hidden, "direction": direction, "outputs": 3}
    operands = [X, w, r, *rest, *w_parameters, *r_parameters]
    model, feed = one_node("DynamicQuantizeLSTM", *operands, domain=MICROSOFT, **options)
    actual = tilewise.Model(model).run(None, feed)
    exact = run("LSTM", X, *real, *rest, **options)
    # ONNX Runtime also rounds the input and the state to 8 bits.
    for got, wanted, rounded in zip(actual, exact, run_onnxruntime(model, feed), strict=True):
        assert_close(got, wanted)
        assert_close(got, rounded, 0.02)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_onnx_runtime_has_quantisers_of_its_own(shape, dtype):
    scale, zero = np.full(shape, 0.02, np.float32), np.full(shape, 7, dtype)
    assert_microsoft_agrees("QuantizeLinear", X, scale, zero)
    assert_microsoft_agrees("DequantizeLinear", (np.abs(X) * 30).astype(dtype), scale, zero)
