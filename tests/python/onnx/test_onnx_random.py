"""The operators that draw random numbers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto

import tilewise
from single_node import assert_refused, one_node, run
from small_models import assert_identical
from text_models import build

MANY = 40_000


def draws(contents, count, feed=None):
    model = tilewise.Model(contents)
    return [model.run(None, feed or {})[0] for _ in range(count)]


def test_normal_numbers_have_their_distribution_and_are_uncorrelated():
    y = run("RandomNormal", shape=[MANY], mean=3.0, scale=2.0, seed=1.0)
    standard = (y - 3) / 2
    quantiles = np.quantile(standard, [0.0228, 0.1587, 0.5, 0.8413, 0.9772])
    np.testing.assert_allclose(quantiles, [-2, -1, 0, 1, 2], atol=0.05)
    assert abs(np.mean(standard[1:] * standard[:-1])) < 0.02


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform_numbers_have_the_inputs_type_and_never_reach_one(dtype):
    y = run("RandomUniformLike", np.zeros((2, MANY), dtype), seed=2.0)
    assert (y.shape, y.dtype) == ((2, MANY), dtype)
    assert 0 <= y.min() < y.max() < 1
    np.testing.assert_allclose(np.histogram(y, 4, (0, 1))[0] / y.size, 0.25, atol=0.01)


def test_uniform_numbers_fill_their_interval():
    y = run("RandomUniform", shape=[MANY], low=-5.0, high=-3.0, dtype=TensorProto.DOUBLE, seed=0.0)
    np.testing.assert_allclose([y.min(), y.max()], [-5.0, -3.0], atol=1e-3, strict=True)


def test_bernoulli_follows_each_probability():
    y = run("Bernoulli", np.tile(np.float32([0, 0.3, 1]), (MANY, 1)), dtype=9, seed=3.0)
    assert y.dtype == bool
    assert y.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.01), 1]


def test_multinomial_follows_the_softmax_of_each_row():
    logits = np.float32([[0, np.log(3), -np.inf], [-np.inf, 900, 900]])
    y = run("Multinomial", logits, sample_size=MANY, seed=4.0)
    assert y.dtype == np.int32
    shares = [np.bincount(row, minlength=3) / MANY for row in y]
    np.testing.assert_allclose(shares, [[0.25, 0.75, 0], [0, 0.5, 0.5]], rtol=0.03)


def test_a_seed_repeats_the_sequence_of_runs_but_each_run_is_fresh():
    seeded = one_node("RandomNormal", shape=[5], seed=7.0)[0]
    first = draws(seeded, 3)
    assert_identical(np.array(first), np.array(draws(seeded, 3)))
    assert len(np.unique(first)) == 15
    assert np.all(first[0] != run("RandomNormal", shape=[5], seed=8.0))


def test_twins_on_a_constant_are_neither_shared_nor_folded():
    contents = build("""g () => (float[4] y) <float[4] c = {0, 0, 0, 0}> {
        a = RandomNormalLike(c)
        b = RandomNormalLike(c)
        y = Sub(a, b)
    }""")
    assert len(np.unique([*draws(contents, 2), *draws(contents, 2)])) == 16


def test_each_trip_of_a_short_loop_draws_again():
    contents = build("""g () => (float[3,2] y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, float[2] r) {
            d = Identity(c)
            r = RandomUniform<shape = [2], seed = 1.0>()
        }>
    }""")
    assert len(np.unique(draws(contents, 2))) == 12


def test_threads_share_no_numbers():
    model = tilewise.Model(one_node("RandomUniform", shape=[99], dtype=TensorProto.DOUBLE)[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: model.run(None, {})[0], range(40)))
    assert len(np.unique(results)) == 40 * 99


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("RandomNormal", [], {}, '"shape" is missing'),
        ("RandomNormal", [], {"shape": [-1]}, "negative"),
        ("RandomNormal", [], {"shape": [1 << 50]}, "out of memory"),
        ("RandomUniformLike", [np.int32([1])], {}, "gives floats"),
        ("Multinomial", [np.float32([[-np.inf]])], {}, "no finite logit"),
        ("Multinomial", [np.zeros((1, 0), "f")], {}, "no finite logit"),
    ],
)
def test_what_cannot_be_drawn_is_refused(op, operands, options, cause):
    assert_refused(op, operands, options, cause)
