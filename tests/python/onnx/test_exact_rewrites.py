"""No rewrite changes a value that the graph, taken one node at a time, gives exactly."""

import numpy as np
import pytest

import tilewise
from quantized_models import float_model, node, operators_of, weights
from small_models import assert_close, assert_identical, random

f32 = np.float32
DEVICES = ["cpu", "opencl"]

X = np.random.default_rng(0).integers(-60, 60, (96, 5)).astype(f32)
W = np.random.default_rng(1).integers(-3, 4, (5, 7)).astype(f32)
P = X @ W
CONSTANTS = {
    **{"w": W, "eye": np.eye(7, dtype=f32), "d": f32(41), "tenth": f32(0.1), "zero": f32(0)},
    **{"one": f32(1), "big": f32(2**24), "minus_big": f32(-(2**24)), "ten": f32(10)},
}
PRODUCT = node("MatMul", "x w", "p")
TENTHS = P * f32(0.1)


def run(nodes, feed, constants, device):
    return tilewise.Model(float_model(nodes, feed, constants), device).run(None, feed)[0]


def chain(text):
    """Nodes from "Op operand; Op; ...", of which each also reads the one before."""
    parts = [part.split() for part in text.split(";")]
    names = ["p", *(f"t{i}" for i in range(1, len(parts))), "y"]
    return [
        node(op, " ".join([names[i], *operands]), names[i + 1])
        for i, (op, *operands) in enumerate(parts)
    ]


AFTER_A_PRODUCT = {
    "Div d": P / f32(41),
    "Div d; Floor": np.floor(P / f32(41)),
    "Div d; Transpose; Relu; Ceil": np.ceil(np.maximum(P / f32(41), 0)).T,
    "Div d; MatMul eye; Floor": np.floor(P / f32(41)),
    "Mul tenth": TENTHS,
    "Mul tenth; Floor": np.floor(TENTHS),
    "Mul tenth; Tanh; Sign": np.sign(P),
    "Mul tenth; Mul ten": TENTHS * f32(10),
    "Add tenth": P + f32(0.1),
    "Add big; Add minus_big": P + f32(2**24) - f32(2**24),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("text", AFTER_A_PRODUCT)
def test_arithmetic_after_a_product_rounds_as_it_is_written(text, device):
    y = run([PRODUCT, *chain(text)], {"x": X}, CONSTANTS, device)
    assert_identical(y, AFTER_A_PRODUCT[text])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Div d; Sub one; Sqrt; Tanh", np.zeros(8)),
        ("Div d; MatMul mixed; Floor", np.float32([1, 0, 0, 0, 0, 0, 0, 0])),
        ("Div d; Mul factors; Floor", np.float32([1, 2, 0, 0, 0, 0, 0, 0])),
    ],
)
def test_a_quotient_of_one_stays_one_before_a_root_or_a_factor(text, expected, device):
    factors = f32([1, 2, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7])
    constants = {**CONSTANTS, "w": np.ones((1, 8), f32), "factors": factors}
    constants["mixed"] = np.diag(f32([1, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8]))
    y = run([PRODUCT, *chain(text)], {"x": f32([[41]])}, constants, device)
    np.testing.assert_array_equal(y[0], expected)


@pytest.mark.parametrize("device", DEVICES)
def test_a_large_number_rounds_a_trained_product_once(device):
    x, w, magic = 10 * random(16, 40), weights(40, 8), f32(1.5 * 2**23)
    constants = {"w": w, "big": magic, "minus_big": -magic}
    y = run([PRODUCT, *chain("Add big; Add minus_big")], {"x": x}, constants, device)
    np.testing.assert_array_equal(y, np.rint(x.astype(float) @ w))


@pytest.mark.parametrize("device", DEVICES)
def test_equal_scores_stay_tied_through_a_softmax(device):
    nodes = [PRODUCT, node("Mul", "p tenth", "s"), node("Softmax", "s", "e")]
    nodes += [node("ArgMax", "e", "i", axis=1), node("Cast", "i", "y", to=1)]
    x = np.random.default_rng(2).integers(-3, 4, (4000, 5)).astype(f32)
    assert_identical(run(nodes, {"x": x}, CONSTANTS, device)[:, 0], f32((x @ W).argmax(1)))


@pytest.mark.parametrize("device", DEVICES)
def test_a_later_segment_reads_the_value_as_written(device):
    nodes = [PRODUCT, node("Mul", "p tenth", "s"), node("Tanh", "s", "t")]
    nodes += [node("NonZero", "t", "i"), node("Cast", "i", "y", to=1)]
    assert_identical(run(nodes, {"x": X}, CONSTANTS, device), f32(np.nonzero(P)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("size", "scale"), [(1e20, 1e30), (1e-20, 1e-30)])
def test_an_extreme_factor_stays_out_of_the_weights(size, scale, device):
    constants = {"w": weights(5, 7) * f32(size), "s": f32(scale), "v": weights(7, 7)}
    x = random(3, 5) / f32(size) / f32(scale**0.5)
    y = run([PRODUCT, *chain("Mul s; MatMul v")], {"x": x}, constants, device)
    expected = np.float64(x) @ constants["w"] * scale @ constants["v"]
    assert_close(np.float64(y), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_a_batch_norm_divides_by_an_exact_deviation(device):
    constants = {
        "w": W,
        **{k: np.full(7, v, f32) for k, v in zip("gbmv", [1, 0, 3, 41**2], strict=True)},
    }
    norm = node("BatchNormalization", "p g b m v", "y", epsilon=0.0)
    assert_identical(run([PRODUCT, norm], {"x": X}, constants, device), (P - 3) / f32(41))


@pytest.mark.parametrize("device", DEVICES)
def test_a_spelled_out_layer_norm_keeps_its_division_before_a_floor(device):
    nodes = [
        node("ReduceMean", "x", "mean", axes=[-1]),
        node("Sub", "x mean", "centred"),
        node("Mul", "centred centred", "squares"),
        node("ReduceMean", "squares", "variance", axes=[-1]),
        node("Add", "variance epsilon", "guarded"),
        node("Sqrt", "guarded", "root"),
        node("Div", "centred root", "p"),
        *chain("Mul ones; Floor"),
    ]
    x = np.arange(30, 200, dtype=f32)[:, None] * f32([-1, 1])
    y = run(nodes, {"x": x}, {"epsilon": f32(1e-12), "ones": f32([1, 1])}, device)
    assert_identical(y, np.sign(x))


@pytest.mark.parametrize("device", DEVICES)
def test_pooled_sums_and_means_of_volumes_are_exact(device):
    x = np.random.default_rng(3).integers(0, 99, (2, 5, 3, 9, 30)).astype(f32)
    sums = x.reshape(2, 5, 1, 3, 3, 3, 10, 3).sum((3, 5, 7))
    window = {"kernel_shape": [3, 3, 3], "strides": [3, 3, 3]}
    assert_identical(run([node("LpPool", "x", "y", p=1, **window)], {"x": x}, {}, device), sums)
    means = run([node("AveragePool", "x", "y", **window)], {"x": x}, {}, device)
    assert_identical(means, sums / f32(27))


@pytest.mark.parametrize(
    ("text", "operators"),
    [
        ("Div d; Softmax", ["MatMul", "Softmax"]),
        ("Mul tenth; Add one; Relu; MatMul v; Floor", ["MatMul", "MatMul"]),
        ("Add one; Floor", ["MatMul"]),
    ],
)
def test_trained_layers_still_take_in_their_factors(cli, text, operators):
    constants = {**CONSTANTS, "w": weights(5, 7), "v": weights(7, 7)}
    assert operators_of(cli, float_model([PRODUCT, *chain(text)], {"x": X}, constants)) == operators
