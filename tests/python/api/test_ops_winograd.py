"""The three stages of Winograd convolution."""

import math

import numpy as np
import pytest

import tilewise
from small_models import assert_close, assert_identical, random
from tilewise import ops

# The matrices of F(2,3).
BT = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])

LINES = [(2, 3), (4, 3), (6, 3), (2, 5), (4, 5), (2, 7)]  # tile, kernel
FORMS = [(tile, kernel) for tile, k in LINES for kernel in [(k, k), (1, k), (k, 1)]]


def test_the_input_transform_of_f23_has_its_tiles_in_row_order():
    x = random(2, 3, 6, 7)
    top, left, bottom, right = 1, 2, 0, 0
    down, across = math.ceil((6 + top + bottom - 2) / 2), math.ceil((7 + left + right - 2) / 2)
    padded = np.pad(x, [(0, 0), (0, 0), (top, 4), (left, 4)])
    tiles = [
        BT @ padded[:, :, 2 * row : 2 * row + 4, 2 * column : 2 * column + 4] @ BT.T
        for row in range(down)
        for column in range(across)
    ]
    expected = np.reshape(tiles, (down * across, 2, 3, 16)).transpose(1, 3, 0, 2)
    assert_close(ops.winograd_input_transform(x, 2, 3, (top, left, bottom, right)), expected, 1e-6)


def test_the_filter_transform_of_f23():
    w = random(5, 3, 3, 3)
    expected = (G @ w @ G.T).reshape(5, 3, 16).transpose(2, 1, 0)
    assert_close(ops.winograd_filter_transform(w, 2), expected, 1e-6)


def test_the_filter_transform_takes_hwio_memory():
    w = random(3, 3, 4, 5).transpose(3, 2, 0, 1)
    transformed = ops.winograd_filter_transform(w, 4)
    assert_identical(transformed, ops.winograd_filter_transform(np.ascontiguousarray(w), 4))
    assert transformed.flags.c_contiguous


@pytest.mark.parametrize(("tile", "kernel"), [*FORMS, ((2, 6), (3, 3)), ((4, 2), (3, 5))], ids=str)
def test_the_stages_with_a_matmul_between_are_a_convolution(tile, kernel):
    x, w, bias, pads = random(2, 9, 13, 17), random(5, 9, *kernel), random(5), (1, 0, 2, 3)
    expected = ops.conv2d(x, w, bias, pads=pads, algorithm="reference")
    tiles = ops.winograd_input_transform(x, tile, kernel, pads)
    products = ops.matmul(tiles, ops.winograd_filter_transform(w, tile))
    y = ops.winograd_output_transform(products, tile, kernel, expected.shape[2:], bias)
    assert_close(y, expected)


def test_one_number_is_the_tile_along_a_kernel_of_one_row_or_column():
    x = random(1, 2, 5, 10)
    assert ops.winograd_input_transform(x, 4, (1, 3)).shape == (1, 6, 5 * 2, 2)
    assert ops.winograd_input_transform(x, 4, (3, 1)).shape == (1, 6, 1 * 10, 2)


def test_a_tile_that_has_no_transform_is_refused():
    with pytest.raises(tilewise.Error, match="tile"):
        ops.winograd_input_transform(random(1, 2, 9, 9), 3, 3)


def test_products_must_have_the_tiles_of_the_output():
    with pytest.raises(tilewise.Error, match=r"\[1,16,5,2\]"):
        ops.winograd_output_transform(random(1, 16, 5, 2), 2, 3, (4, 4))
