"""The functions that are formulas over other functions, across the whole range of floats."""

import numpy as np
import pytest

from single_node import run

FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Sinh": np.sinh,
    "Tan": np.tan,
}


@pytest.mark.parametrize(("dtype", "rtol"), [("f2", 1e-3), ("f4", 1e-6), ("f8", 2e-15)])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_it_is_accurate_near_zero_near_one_and_up_to_overflow(op, dtype, rtol):
    limits = np.finfo(dtype)
    largest = float(limits.max)
    small = np.geomspace(float(limits.eps), 1, 100)
    wide = np.geomspace(float(limits.tiny) * 4, largest / 2, 500)
    edges = [0, 1, np.log(largest) + 0.5, largest, np.inf, np.nan]
    magnitudes = np.concatenate([wide, np.linspace(0, 12, 500), 1 - small, 1 + small, edges])
    x = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    actual = run(op, x, opset=29)
    np.testing.assert_allclose(actual, expected, rtol=rtol, strict=True)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))
