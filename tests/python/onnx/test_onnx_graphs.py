"""The forms that the inputs, outputs and nodes of an ONNX graph may take."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

import tilewise
from small_models import assert_identical, random
from text_models import assert_agrees, assert_refused, build, parse

DEFAULTS = build("""g (float[2,2] x, float[2,2] w = {1,2,3,4}, float[2] b = {5,6},
        int64[2] shape = {1,4}, float unused = {0}) => (float[] y) {
    turned = Transpose(w)
    product = MatMul(x, turned)
    sum = Add(product, b)
    y = Reshape(sum, shape)
}""")
OVERRIDES = {"w": random(2, 2), "b": random(2), "shape": np.int64([4, 1])}


def overriding_feeds():
    subsets = [names for count in range(4) for names in combinations(OVERRIDES, count)]
    return [{"x": random(2, 2, seed=1), **{n: OVERRIDES[n] for n in names}} for names in subsets]


def test_an_input_with_an_initialiser_is_not_listed_but_may_be_fed():
    assert [port.name for port in tilewise.Model(DEFAULTS).get_inputs()] == ["x"]
    feeds = overriding_feeds()
    assert_agrees(DEFAULTS, *feeds, *feeds, {**feeds[1], "w": random(2, 2, seed=2)})


def test_threads_may_feed_different_initialisers_at_once():
    model = tilewise.Model(DEFAULTS)
    feeds = overriding_feeds()
    expected = [model.run(None, feed)[0] for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda feed: model.run(None, feed)[0], feeds * 10)
    for actual, wanted in zip(results, expected * 10, strict=True):
        assert_identical(actual, wanted)


def test_a_fed_initialiser_is_checked_like_any_input():
    model = tilewise.Model(DEFAULTS)
    feed = {"x": random(2, 2)}
    with pytest.raises(tilewise.Error, match=r'"w" has the shape \[3\]'):
        model.run(None, {**feed, "w": random(3)})
    assert_identical(model.run(None, {**feed, "unused": random()})[0], model.run(None, feed)[0])


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_an_output_may_be_an_input_a_constant_or_another_output(device):
    model = build("""g (float[] x) => (float[] x, float[] y, float[] y, float[] z, float[2] w)
        <float[2] w = {1, 2}> { y = Neg(x)  z = Identity(y) }""")
    ours = tilewise.Model(model, device)
    for x in [random(2, 3), random(), random(0, 3)]:
        outputs = ours.run(None, {"x": x})
        for actual, expected in zip(outputs, [x, -x, -x, -x, np.float32([1, 2])], strict=True):
            assert_identical(actual, expected)
        assert not any(np.shares_memory(a, b) for a, b in combinations([x, *outputs], 2))


def test_a_fed_shape_may_also_be_an_output():
    model = build(
        "g (int64[n] shape) => (float[] y, int64[n] shape) { y = ConstantOfShape(shape) }"
    )
    assert_agrees(model, *({"shape": np.int64(shape)} for shape in [[2, 3], [], [0, 2], [3, 2]]))


def test_a_model_may_have_no_inputs():
    model = build("g () => (float[] y) { a = Constant<value_floats = [1.0, 4.0]>()  y = Sqrt(a) }")
    assert_agrees(model, {}, {})


def test_nodes_may_come_in_any_order():
    model = build("""g (bool c, float[3] x) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] u) { u = Neg(v)  v = Exp(b) },
                   else_branch = e () => (float[] u) { u = Neg(x) }>
        b = Mul(a, a)
        a = Sin(x)
    }""")
    x = random(3)
    [y] = tilewise.Model(model).run(None, {"c": np.array(True), "x": x})
    np.testing.assert_allclose(y, -np.exp(np.sin(x) ** 2), rtol=1e-5)


def test_a_cycle_is_refused():
    assert_refused(build("g (float x) => (float y) { a = Add(x, y)  y = Neg(a) }"), "has a cycle")


def test_sparse_initialisers_are_refused():
    model = parse("g (float x) => (float x) {}")
    model.graph.sparse_initializer.add().dims.append(3)
    assert_refused(model.SerializeToString(), "sparse initialisers")
