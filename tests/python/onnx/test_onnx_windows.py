"""Convolution, deconvolution and pooling over one to three spatial axes."""

import numpy as np
import pytest

import tilewise
from single_node import assert_agrees, ints, one_node
from small_models import assert_identical, random

AXES = [1, 2, 3]
SEEDS = range(12)


def run(op, *operands, **options):
    model, feed = one_node(op, *operands, **options)
    return tilewise.Model(model).run(None, feed)


def draw(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def draw_window(rng, axes):
    """With pads that are smaller than the kernel."""
    kernel = draw(rng, 1, 3, axes)
    return {
        "kernel_shape": kernel,
        "strides": draw(rng, 1, 3, axes),
        "dilations": draw(rng, 1, 2, axes),
        "pads": [int(rng.integers(size)) for size in kernel * 2],
    }


def draw_input(rng, channels, axes):
    return random(int(rng.integers(1, 3)), channels, *draw(rng, 5, 7, axes))


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolutions_agree_with_onnxruntime(op, seed, axes):
    rng = np.random.default_rng([seed, axes])
    options = draw_window(rng, axes)
    groups, inputs, outputs = draw(rng, 1, 3, 3)
    channels = (groups * outputs, inputs) if op == "Conv" else (groups * inputs, outputs)
    weights = random(*channels, *options["kernel_shape"])
    bias = [random(groups * outputs)] if seed % 3 else []
    if op == "ConvTranspose":
        options["output_padding"] = [int(rng.integers(stride)) for stride in options["strides"]]
    x = draw_input(rng, groups * inputs, axes)
    fed = 3 if seed % 4 == 0 else 1
    assert_agrees(*one_node(op, x, weights, *bias, group=groups, fed=fed, **options))


@pytest.mark.parametrize("axes", [1, 3])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_auto_pad_agrees_with_onnxruntime(mode, axes):
    x = random(2, 2, *[7, 6, 5][:axes])
    kernel = [4, 3, 2][:axes]
    options = {"auto_pad": mode, "strides": [2] * axes, "kernel_shape": kernel, "opset": 11}
    for op in ["Conv", "ConvTranspose"]:
        assert_agrees(*one_node(op, x, random(2, 2, *kernel), **options))
    for op in ["MaxPool", "AveragePool", "LpPool"]:
        assert_agrees(*one_node(op, x, **options))


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("seed", SEEDS)
def test_poolings_agree_with_onnxruntime(seed, axes):
    rng = np.random.default_rng([seed, axes])
    options = {**draw_window(rng, axes), "ceil_mode": seed % 2, "opset": 22}
    x = draw_input(rng, 3, axes)
    choice = seed // 2 % 2
    ties = np.round(x)
    assert_agrees(*one_node("MaxPool", ties, outputs=2, storage_order=choice, **options))
    assert_agrees(*one_node("AveragePool", x, count_include_pad=choice, **options))
    assert_agrees(*one_node("LpPool", x, p=1 + seed % 3, **options))


NAN = np.nan
TAPS = [1, 10, 100]
STRIDE = {"strides": 2}
PAIRS = {"kernel_shape": 2, "strides": 2}
LINES = [
    ("ConvTranspose", [[1, 2], TAPS], {**STRIDE, "pads": (1, 2)}, [10, 102]),
    ("ConvTranspose", [[1, 2], TAPS], {**STRIDE, "auto_pad": "SAME_UPPER"}, [1, 10, 102, 20]),
    ("ConvTranspose", [[1, 2], TAPS], {**STRIDE, "auto_pad": "SAME_LOWER"}, [10, 102, 20, 200]),
    ("ConvTranspose", [[1, 2], TAPS], {**STRIDE, "output_shape": 6}, [1, 10, 102, 20, 200, 0]),
    ("ConvTranspose", [[1, 2], [1, 10]], {**STRIDE, "dilations": 3}, [1, 0, 2, 10, 0, 20]),
    ("ConvTranspose", [[1, 2], [3]], {"strides": 3}, [3, 0, 0, 6]),
    (
        "ConvTranspose",
        [[1, 2], TAPS],
        {**STRIDE, "pads": (1, 1), "output_padding": 1},
        [10, 102, 20, 200],
    ),
    ("Conv", [[1, 2], [1, 10]], {"pads": (3, 0)}, [0, 0, 10, 21]),
    ("AveragePool", [[1, 2, 3]], {**PAIRS, "ceil_mode": 1, "count_include_pad": 1}, [1.5, 3]),
    (
        "AveragePool",
        [[1, 2, 3, 4]],
        {**PAIRS, "dilations": 2, "ceil_mode": 1, "count_include_pad": 1},
        [2, 3],
    ),
    ("LpPool", [[3, -4, -7]], {**PAIRS, "ceil_mode": 1}, [5, 7]),
    ("MaxPool", [[1, 2, 3]], {**PAIRS, "pads": (1, 1), "ceil_mode": 1}, [1, 3]),
    ("MaxPool", [[NAN, 1, 1, NAN, 2, 3]], PAIRS, [NAN, NAN, 3]),
    ("MaxPool", [[-1, -2]], {"kernel_shape": 2, "pads": (1, 1)}, [-1, -1, -2]),
]


@pytest.mark.parametrize(("axes", "axis"), [(n, axis) for n in AXES for axis in range(n)])
@pytest.mark.parametrize(("op", "lines", "attributes", "expected"), LINES)
def test_geometry_means_the_same_along_every_axis(op, lines, attributes, expected, axes, axis):
    def along(value, elsewhere):
        return [value if i == axis else elsewhere for i in range(axes)]

    def tensor(line):
        return np.float32(line).reshape(1, 1, *along(-1, 1))

    def widen(name, value):
        if name == "pads":
            return along(value[0], 0) + along(value[1], 0)
        if name in ("auto_pad", "ceil_mode", "count_include_pad"):
            return value
        return along(value, 0 if name == "output_padding" else 1)

    options = {name: widen(name, value) for name, value in attributes.items()}
    (y,) = run(op, *map(tensor, lines), opset=22, **options)
    np.testing.assert_allclose(y, tensor(expected), rtol=1e-6, strict=True)


def test_the_index_of_a_maximum_is_that_of_the_first_nan_or_tie():
    x = np.float32([1, NAN, NAN, 5, 5, 2, -np.inf, -np.inf]).reshape(1, 1, 8)
    _, indices = run("MaxPool", x, kernel_shape=[3], strides=[3], pads=[0, 1], outputs=2)
    assert_identical(indices, ints(1, 3, 6).reshape(1, 1, 3))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_a_volume_may_have_no_channels(op):
    (y,) = run(op, random(1, 0, 4, 5, 6), kernel_shape=[2, 2, 2])
    assert y.shape == (1, 0, 3, 4, 5)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_window_of_one_pixel_agrees_with_onnxruntime(op, stride):
    assert_agrees(*one_node(op, random(2, 3, 4, 5), kernel_shape=[1, 1], strides=[1, stride]))


@pytest.mark.parametrize("channels", [2, 9])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_bytes_are_pooled(dtype, channels):
    x = np.random.default_rng(0).integers(-128, 128, (1, channels, 4, 5)).astype(dtype)
    assert_agrees(*one_node("MaxPool", x, kernel_shape=[2, 2], pads=[1] * 4, outputs=2))


def test_the_squares_of_halves_do_not_overflow():
    (y,) = run("LpPool", np.float16([[[300, 400]]]), kernel_shape=[2])
    assert_identical(y, np.float16([[[500]]]))


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("size", [4, 5])
def test_unpooling_puts_the_maxima_back(axes, size):
    x = random(2, 3, *[size] * axes)
    options = {"kernel_shape": [2] * axes, "strides": [2] * axes}
    maxima, indices = run("MaxPool", x, outputs=2, **options)
    shape = [ints(*x.shape)] if size % 2 else []
    (y,) = run("MaxUnpool", maxima, indices, *shape, fed=3, **options)
    assert_identical(y, np.where(np.isin(x, maxima), x, 0))


@pytest.mark.parametrize("axes", AXES)
def test_a_batch_may_be_empty(axes):
    x = random(0, 2, *[4] * axes)
    kernel = [2] * axes
    weights = random(2, 2, *kernel)
    assert run("Conv", x, weights, pads=[1] * 2 * axes)[0].shape == (0, 2, *[5] * axes)
    assert run("ConvTranspose", x, weights, strides=[3] * axes)[0].shape == (0, 2, *[11] * axes)
    for y in run("MaxPool", x, kernel_shape=kernel, outputs=2):
        assert y.shape == (0, 2, *[3] * axes)


LINE = random(1, 2, 4)
VOLUME = random(1, 2, 4, 4, 4)
CUBE = random(2, 2, 1, 1, 1)


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("Conv", [random(2, 2), random(2, 2)], {}, "and spatial axes"),
        ("Conv", [LINE, CUBE], {}, "differ in rank"),
        ("Conv", [VOLUME, CUBE], {"strides": [1, 1]}, '"strides" must have 3 values'),
        ("Conv", [VOLUME, CUBE], {"strides": [0, 1, 1]}, "stride must be from 1"),
        ("Conv", [VOLUME, CUBE], {"kernel_shape": [2, 1, 1]}, "does not match"),
        ("Conv", [VOLUME, random(2, 2, 5, 1, 1)], {}, "does not fit"),
        ("ConvTranspose", [VOLUME, CUBE], {"strides": [1 << 30, 1, 1]}, "the limit is"),
        ("ConvTranspose", [VOLUME, CUBE], {"output_padding": [0] * 4}, "must have 3 values"),
        ("AveragePool", [LINE], {}, '"kernel_shape" is missing'),
        ("AveragePool", [VOLUME[None]], {"kernel_shape": [1] * 4}, "only 1 to 3 spatial axes"),
        ("LpPool", [LINE], {"kernel_shape": [2], "p": 0}, "p must be at least 1"),
        ("MaxUnpool", [LINE, ints(0)], {"kernel_shape": [2]}, "the indices are"),
        ("MaxUnpool", [LINE, np.full((1, 2, 4), 10)], {"kernel_shape": [2]}, "out of range"),
    ],
)
def test_impossible_windows_are_refused(op, operands, options, cause):
    with pytest.raises(tilewise.Error, match=cause):
        run(op, *operands, **options)
