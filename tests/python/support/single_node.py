"""Models of one ONNX node, for the tests that hold it to NumPy or to ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import tilewise
from small_models import port, run_onnxruntime

MICROSOFT = "com.microsoft"


def ints(*values):
    return np.array(values, np.int64)


def make_model(nodes, feed, constants, outputs, opset):
    inputs = [port(name, [None] * array.ndim, array.dtype) for name, array in feed.items()]
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", inputs, results, initializers)
    imports = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=imports).SerializeToString()


def one_node(op, *operands, opset=20, outputs=1, fed=1, **attributes):
    """The first `fed` operands are inputs, and the others constants. None leaves one out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(operands)]
    given = [(name, np.asarray(value)) for name, value in zip(names, operands, strict=True) if name]
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, "only", **attributes)
    feed = dict(given[:fed])
    return make_model([node], feed, dict(given[fed:]), results, opset), feed


def case(op, *operands, **options):
    return pytest.param(op, operands, options, id=op)


def assert_agrees(model, feed, ours=None):
    actual = (ours or tilewise.Model(model)).run(None, feed)
    for got, wanted in zip(actual, run_onnxruntime(model, feed), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5, strict=True)


def assert_node_agrees(op, *operands, **options):
    assert_agrees(*one_node(op, *operands, **options))


def run(op, *operands, **options):
    model, feed = one_node(op, *operands, **options)
    outputs = tilewise.Model(model).run(None, feed)
    return outputs[0] if len(outputs) == 1 else outputs


def assert_rounds_to(actual, exact, dtype, atol=0):
    rtol = {"float16": 1e-3, "float32": 3e-6, "float64": 1e-7}[np.dtype(dtype).name]
    with np.errstate(over="ignore"):
        wanted = np.asarray(exact).astype(dtype)
    np.testing.assert_allclose(actual, wanted, rtol, atol + np.finfo(dtype).tiny, strict=True)


def assert_refused(op, operands, options, cause):
    with pytest.raises(tilewise.Error, match=cause):
        run(op, *operands, **options)
