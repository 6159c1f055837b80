"""Einsum, held to NumPy."""

import numpy as np
import pytest

import tilewise
from small_models import assert_identical, random
from test_onnx_windows import run


def assert_as_numpy(equation, shapes, dtype="float32", fed=9):
    """The elements are small integers, so that every order of summing is exact."""
    rng = np.random.default_rng(0)
    operands = [np.asarray(rng.integers(-3, 4, shape), dtype) for shape in shapes]
    (y,) = run("Einsum", *operands, equation=equation, fed=fed)
    assert_identical(y, np.einsum(equation, *operands))


@pytest.mark.parametrize("seed", range(80))
def test_a_random_equation_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcXY", rng.integers(1, 5, 5), strict=True))
    terms = []
    shapes = []
    for _ in range(rng.integers(1, 5)):
        labels = list(rng.choice(list(sizes), rng.integers(4)))
        broadcast = rng.choice(list(sizes))
        shape = [1 if label == broadcast else sizes[label] for label in labels]
        if rng.random() < 0.3:
            place = rng.integers(len(labels) + 1)
            labels.insert(place, "...")
            shape[place:place] = [[], [3], [2, 1], [2, 3]][rng.integers(4)]
        terms.append("".join(labels))
        shapes.append(shape)
    equation = ", ".join(terms)
    if seed % 3:
        output = [label for label in sizes if label in equation and rng.random() < 0.5]
        equation += " -> " + "".join(rng.permutation([*output, "..."]))
    assert_as_numpy(equation, shapes, fed=1 + seed % 4)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("iii", [(3, 3, 3)]),
        ("ijij->ji", [(2, 3, 2, 3)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        ("ii,j->ij", [(0, 0), (3,)]),
        ("ij,j->i", [(2, 1), (4,)]),
        ("abcde,fghij,abcde,fghij->", [(2,) * 5] * 4),
    ],
)
def test_an_unusual_equation_agrees_with_numpy(equation, shapes):
    assert_as_numpy(equation, shapes)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "float64"])
def test_other_types_are_contracted(dtype):
    assert_as_numpy("bij,kj->ik", [(2, 3, 4), (5, 4)], dtype)


@pytest.mark.parametrize(
    ("equation", "shapes", "cause"),
    [
        ("ij,jk", [(2, 3)], "for 2 inputs, not 1"),
        ("ijk", [(2, 3)], "names 3 axes"),
        ("ij,jk", [(2, 3), (4, 2)], "3 elements where it has 4"),
        ("ii", [(2, 3)], "both 2 and 3"),
        ("i->j", [(2,)], "no input has"),
        ("i->ii", [(2,)], "twice"),
        ("i..", [(2,)], "must be letters"),
        ("...i...", [(2,)], "at most one ellipsis"),
    ],
)
def test_an_impossible_equation_is_refused(equation, shapes, cause):
    with pytest.raises(tilewise.Error, match=cause):
        run("Einsum", *(random(*shape) for shape in shapes), equation=equation)
