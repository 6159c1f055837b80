"""pad, concat, fill and copy, on every element type and on quantised arrays."""

import numpy as np
import pytest

import tilewise
from small_models import ELEMENT_TYPES, assert_identical, counting
from tilewise import ops

every_type = pytest.mark.parametrize("dtype", ELEMENT_TYPES)


def requantize(q, scale, zero_point):
    """Exact for the scales of these tests, which are powers of two. Ties go to even."""
    steps = np.rint((q.values.astype(float) - q.zero_point) * q.scale / scale)
    limits = np.iinfo(q.values.dtype)
    return np.clip(steps + zero_point, limits.min, limits.max).astype(q.values.dtype)


@every_type
@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "edge", "wrap"])
def test_pad_is_numpys(dtype, mode):
    x = counting(dtype, 3, 4, 5)
    pads = [(1, 0), (2, 3), (0, 4)]
    assert_identical(ops.pad(x, pads, mode=mode), np.pad(x, pads, mode))


@pytest.mark.parametrize(
    "value",
    [True, np.int8(-128), np.uint64(2**64 - 1), np.int64(2**63 - 1), np.float16(0.1), -np.inf],
    ids=repr,
)
def test_a_constant_keeps_every_bit_of_its_type(value):
    x = np.zeros(1, np.asarray(value).dtype)
    assert_identical(ops.pad(x, [(1, 1)], value=value), np.array([value, 0, value], x.dtype))


def test_negative_pads_crop():
    x = counting("int32", 4, 5)
    assert_identical(ops.pad(x, [(-1, 0), (2, -3)]), np.pad(x[1:, :2], [(0, 0), (2, 0)]))


def test_a_short_list_of_pads_ends_at_the_last_axis():
    x = counting("float32", 2, 3, 4)
    assert_identical(ops.pad(x, [(1, 2)]), np.pad(x, [(0, 0), (0, 0), (1, 2)]))


def test_a_long_list_of_pads_adds_leading_axes():
    x = counting("float32", 4)
    pads = [(1, 0), (0, 2), (1, 1)]
    assert_identical(ops.pad(x, pads), np.pad(x.reshape(1, 1, 4), pads))


def test_a_quantised_array_is_padded_with_its_zero_point():
    x = ops.Quantized(np.uint8([1, 2]), 0.1, 128)
    y = ops.pad(x, [(1, 1)])
    assert (y.values.tolist(), y.scale, y.zero_point) == ([128, 1, 2, 128], 0.1, 128)
    assert ops.pad(x, [(1, 0)], value=7).values.tolist() == [7, 1, 2]


@every_type
@pytest.mark.parametrize("axis", [0, 1, 2, 3, -1])
def test_concat_is_numpys_with_empty_inputs_too(dtype, axis):
    parts = np.split(counting(dtype, 5, 6, 7, 8), [0, 1, 1, 4], axis)[::-1]
    y = ops.concat(parts, axis)
    assert_identical(y, np.concatenate(parts, axis))
    assert y.flags.c_contiguous


@pytest.mark.parametrize("count", [1, 300])
def test_concat_takes_any_number_of_inputs(count):
    parts = [np.full((2, 1), index) for index in range(count)]
    assert_identical(ops.concat(parts, 1), np.hstack(parts))


@pytest.mark.parametrize("output", [{}, {"scale": 0.125, "zero_point": 3}], ids=str)
def test_concat_requantises(output):
    values = np.arange(256, dtype=np.uint8)
    parts = [ops.Quantized(values, 0.5, 11), ops.Quantized(values, 0.25, 128)]
    scale, zero_point = output.get("scale", 0.5), output.get("zero_point", 11)
    y = ops.concat(parts, 0, **output)
    assert (y.scale, y.zero_point) == (scale, zero_point)
    assert_identical(y.values, np.concatenate([requantize(q, scale, zero_point) for q in parts]))


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_fixed_point_is_a_scale_of_a_power_of_two(dtype):
    fine = ops.fixed_point(dtype([2, 6, -10, 127]), 4)
    assert (fine.scale, fine.zero_point) == (2**-4, 0)
    joined = ops.concat([ops.fixed_point(dtype([1]), 2), fine], 0)
    assert_identical(joined.values, dtype([1, 0, 2, -2, 32]))


@every_type
def test_fill_and_copy_write_only_their_view(dtype):
    actual, expected = counting(dtype, 4, 9, 6), counting(dtype, 4, 9, 6)
    patch = counting(dtype, 6, 3, 2).T
    ops.fill(actual[1:, ::-2, 4], 1)
    ops.fill(actual[0])
    ops.copy(patch, actual[2:, 5:8])
    expected[1:, ::-2, 4] = 1
    expected[0] = 0
    expected[2:, 5:8] = patch
    assert_identical(actual, expected)


def test_copy_takes_views_that_overlap():
    x = np.arange(1000)
    ops.copy(x[::-1], x)
    assert_identical(x, np.arange(1000)[::-1])


def test_fill_and_copy_write_into_a_quantised_array():
    canvas = ops.Quantized(np.zeros(6, np.int8), 0.5, -3)
    ops.fill(canvas)
    ops.copy(ops.fixed_point(np.int8([4, 8]), 2), canvas[2:4])
    assert canvas.values.tolist() == [-3, -3, -1, 1, -3, -3]


BYTES = np.zeros((2, 3), np.uint8)
QUANTIZED = ops.Quantized(BYTES, 1)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (ops.pad, (BYTES, (1, 2)), r"list of \(before, after\) pairs"),
        (ops.pad, (BYTES, [(1, 1)], "mirror"), '"mirror".*reflect'),
        (ops.pad, (BYTES, [(1, 1)], "constant", 256), "256"),
        (ops.pad, (BYTES, [(1, 1)], "constant", "1"), "value must be a number"),
        (ops.pad, (BYTES, [(-2, -2)]), "remove more than the 3 elements"),
        (ops.concat, ([],), "one or more"),
        (ops.concat, ([BYTES, BYTES.T],), r"\[3,2\]"),
        (ops.concat, ([BYTES, BYTES.view(np.int8)],), r"\bint8"),
        (ops.concat, ([BYTES, QUANTIZED],), "quantis"),
        (ops.concat, ([BYTES], 2), "axis"),
        (ops.fill, (np.broadcast_to(BYTES, (2, 3)),), "read-only"),
        (ops.fill, (np.zeros(2, ">f4"),), "native byte order"),
        (ops.fill, ([0],), "must be an array"),
        (ops.copy, (BYTES, np.zeros((3, 2), np.uint8)), r"\[3,2\]"),
        (ops.Quantized, (np.zeros(2), 1), "8- or 16-bit integers"),
        (ops.Quantized, (BYTES, 0), "scale must be positive"),
        (ops.fill, (ops.Quantized(BYTES, 1, 300),), "zero point"),
        (ops.fixed_point, (BYTES, 17), "fractional bits"),
    ],
)
def test_a_wrong_argument_raises_with_the_cause(function, arguments, cause):
    with pytest.raises(tilewise.Error, match=cause):
        function(*arguments)
