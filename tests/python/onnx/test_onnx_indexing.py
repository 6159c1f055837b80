"""The ONNX operators that repeat, rearrange, pick and place elements."""

import numpy as np
import pytest

from single_node import assert_agrees, assert_refused, case, ints, one_node, run
from small_models import ELEMENT_TYPES, assert_identical, counting, random

BLOCK = random(2, 3, 4)
PAIRS = np.int64([[1, -1], [-2, 0], [1, 2]])
LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        case("DepthToSpace", random(2, 18, 2, 1), blocksize=3, opset=7),
        case("DepthToSpace", random(2, 18, 2, 1), blocksize=3, mode="CRD"),
        case("SpaceToDepth", random(2, 2, 6, 3), blocksize=3),
        case("GatherND", BLOCK, np.int64([[[2, -1]], [[-3, 0]]]), batch_dims=1, fed=2),
        case("GatherND", BLOCK, np.zeros((0, 2), np.int64), fed=2),
        case("GatherElements", BLOCK, np.int32([[[-1, 0]]]), axis=1, fed=2),
        case("Scatter", random(2, 3), np.int64([[2], [0]]), random(2, 1), axis=1, opset=9),
        *(
            case("ScatterND", BLOCK, PAIRS, random(3, 4), reduction=reduction, fed=3)
            for reduction in ["add", "mul", "min", "max"]
        ),
        case("OneHot", np.int64([[-4, -3], [3, 1]]), np.int64(3), np.float32([2, 5]), axis=1),
        case("Range", np.float32(1), np.float32(-0.3), np.float32(-0.25), fed=3),
        case("Range", np.int16(5), np.int16(5), np.int16(1)),
    ],
)
def test_indexing_agrees_with_onnxruntime(op, operands, options):
    assert_agrees(*one_node(op, *operands, **options))


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_every_type_is_moved(dtype):
    x = counting(dtype, 2, 3, 4)
    assert_identical(run("Tile", x, ints(2, 1, 3)), np.tile(x, (2, 1, 3)))
    assert_identical(run("Trilu", x, np.int64(1)), np.triu(x, 1))
    assert_identical(run("GatherND", x, PAIRS), x[tuple(PAIRS.T)])
    values = counting(dtype, 2)
    assert_identical(run("OneHot", ints(1, 0), ints(2), values), values[[[0, 1], [1, 0]]])
    wanted = x.copy()
    wanted[tuple(PAIRS[:2].T)] = x[0, 1:]
    assert_identical(run("ScatterND", x, PAIRS[:2], x[0, 1:]), wanted)


@pytest.mark.parametrize(
    ("shape", "repeats"),
    [((2,) * 8, (2, 1) * 4), ((1, 3, 1), (2, 2, 3)), ((2, 3), (0, 2)), ((0, 3), (2, 2)), ((), ())],
)
def test_tile_takes_any_rank(shape, repeats):
    x = random(*shape)
    assert_identical(run("Tile", x, ints(*repeats)), np.tile(x, repeats))


@pytest.mark.parametrize("fed", [1, 2])
@pytest.mark.parametrize("k", [LOWEST, -3, -2, 0, 3, 4, HIGHEST])
def test_a_triangle_may_start_at_any_diagonal(k, fed):
    x = np.full((3, 4), np.nan, np.float32)
    near = np.clip(k, -9, 9)
    assert_identical(run("Trilu", x, np.int64(k), fed=fed), np.triu(x, near))
    assert_identical(run("Trilu", x, np.int64(k), fed=fed, upper=0), np.tril(x, near))


def test_one_hot_counts_from_the_end_only_since_opset_11():
    operands = np.float32([-1, 1.5]), np.float32(2.5), ints(0, 1)
    assert_identical(run("OneHot", *operands, opset=9), np.int64([[0, 0], [0, 1]]))
    assert_identical(run("OneHot", *operands, opset=11), np.int64([[0, 1], [0, 1]]))


@pytest.mark.parametrize(
    "bounds",
    [(2**60 + 1, 2**60 + 8, 3), (LOWEST, HIGHEST, HIGHEST), (HIGHEST, LOWEST, LOWEST), (3, 9, -1)],
)
def test_a_range_of_integers_is_exact(bounds):
    assert_identical(run("Range", *np.int64(bounds)), ints(*range(*bounds)))


def test_a_scattered_mean_of_integers_rounds_down_and_does_not_overflow():
    x, updates = ints(HIGHEST, LOWEST, -1, 7), ints(HIGHEST, HIGHEST - 1, LOWEST + 1, -2)
    y = run("ScatterElements", x, ints(0, 0, 1, 2), updates, reduction="mean", opset=29)
    assert_identical(y, ints(HIGHEST - 1, LOWEST, -2, 7))


def test_scattered_truth_values_add_as_or_and_multiply_as_and():
    x, updates = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    operands = x, ints(0, 1, 2, 3), updates
    assert_identical(run("ScatterElements", *operands, reduction="add"), x | updates)
    assert_identical(run("ScatterElements", *operands, reduction="mul"), x & updates)


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        # Each of these two would lie within the tensor, if its axes were taken as one.
        ("GatherND", [BLOCK, ints(0, 3)], {"fed": 2}, "index 3 is out of range"),
        ("ScatterND", [BLOCK, ints(1, -4), random(4)], {"fed": 2}, "index -4 is out of range"),
        ("GatherND", [BLOCK, ints(0, 0, 0, 0)], {}, "too long"),
        ("GatherND", [BLOCK, PAIRS], {"batch_dims": 1}, "differ in their batch axes"),
        ("GatherND", [BLOCK, np.int64(0)], {}, "need more axes"),
        ("ScatterND", [BLOCK, PAIRS, random(4, 3)], {}, r"updates must be \[3,4\]"),
        ("Tile", [BLOCK, ints(1, 1)], {}, "do not suit"),
        ("Tile", [BLOCK, ints(1, -1, 1)], {}, "negative"),
        ("Tile", [BLOCK, ints(1, 1, HIGHEST)], {}, "too large"),
        ("DepthToSpace", [random(1, 6, 1, 1)], {"blocksize": 2}, "do not fill blocks"),
        ("SpaceToDepth", [random(1, 1, 2, 2)], {"blocksize": 0}, "at least 1"),
        ("Trilu", [random(3)], {}, "at least 2 axes"),
        ("OneHot", [ints(0), ints(1 << 40), ints(0, 1)], {}, "depth must be"),
        ("Range", list(ints(0, 1, 0)), {}, "delta must not be 0"),
        ("Range", list(ints(0, HIGHEST, 1)), {}, "at most"),
        ("Range", list(np.float32([0, np.nan, 1])), {}, "at most"),
    ],
)
def test_senseless_indexing_is_refused(op, operands, options, cause):
    assert_refused(op, operands, options, cause)
