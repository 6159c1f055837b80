"""Narrow weights of products and embeddings stay as narrow as the file has them."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import tilewise
from single_node import make_model
from small_models import assert_close, assert_identical, random

ROWS, COLUMNS = 256, 384


def as_floats(dtype):
    stored = (random(ROWS, COLUMNS) / 16).astype(dtype)
    node = helper.make_node("Cast", ["stored"], ["w"], to=TensorProto.FLOAT)
    return node, {"stored": stored}, stored.astype("f")


def as_codes(dtype, axis=None, block=0, has_zero_points=True):
    limits, generator = ml_dtypes.iinfo(dtype), np.random.default_rng(0)
    shape = [ROWS, COLUMNS]
    codes = generator.integers(limits.min, limits.max + 1, shape)
    if block:
        shape[axis] //= block
    else:
        shape = [] if axis is None else [shape[axis]]
    scales = np.asarray(generator.uniform(0.001, 0.01, shape), "f")
    zeros = np.asarray(generator.integers(limits.min, limits.max + 1, shape) * has_zero_points)

    def spread(x):
        return x.repeat(block, axis) if block else x[:, None] if axis == 0 else x

    constants = {"stored": codes.astype(dtype), "scales": scales}
    if has_zero_points:
        constants["zeros"] = zeros.astype(dtype)
    node = helper.make_node("DequantizeLinear", constants, ["w"], axis=axis or 0, block_size=block)
    return node, constants, (codes - spread(zeros)).astype("f") * spread(scales)


# With the readers that can take each as it is.
FORMATS = {
    "float16": (as_floats(np.float16), "MatMul Gemm Gather"),
    "bfloat16": (as_floats(ml_dtypes.bfloat16), "MatMul Gemm Gather"),
    "uint8": (as_codes(np.uint8), "MatMul Gemm Gather"),
    "int4": (as_codes(ml_dtypes.int4, has_zero_points=False), "MatMul Gemm Gather"),
    "int8 by column": (as_codes(np.int8, 1, has_zero_points=False), "MatMul Gather"),
    "uint8 by row": (as_codes(np.uint8, 0), "Gemm Gather"),
    "uint4 by column": (as_codes(ml_dtypes.uint4, 1), "MatMul Gather"),
    "int8 in blocks down": (as_codes(np.int8, 0, 32), "MatMul"),
    "uint4 in blocks down": (as_codes(ml_dtypes.uint4, 0, 32), "MatMul"),
    "int4 in blocks across": (as_codes(ml_dtypes.int4, 1, 64), "Gemm Gather"),
}

READERS = {
    "MatMul": (["x", "w"], {}, lambda n: random(n, ROWS), lambda x, w: x @ w),
    "Gemm": (["x", "w"], {"transB": 1}, lambda n: random(n, COLUMNS), lambda x, w: x @ w.T),
    "Gather": (["w", "x"], {}, lambda n: np.arange(n)[:, None] * -7, lambda x, w: w[x]),
}


def packed_bytes(cli, contents, x, device):
    shape = "x".join(map(str, x.shape))
    arguments = [cli.write("m.onnx", contents), "--shape", shape, "--device", device]
    return cli.json("inspect", *arguments)["plan"]["packed_bytes"]


def check(cli, name, reader, device):
    (widening, constants, weights), narrow_readers = FORMATS[name]
    inputs, attributes, make_input, expected = READERS[reader]
    nodes = [widening, helper.make_node(reader, inputs, ["y"], **attributes)]
    contents = make_model(nodes, {"x": make_input(1)}, constants, ["y"], 21)
    model = tilewise.Model(contents, device)
    for rows in (1, 3, 20):
        x = make_input(rows)
        (y,) = model.run(None, {"x": x})
        assert_close(y, expected(x, weights))
        assert_identical(y, tilewise.Model(contents, device).run(None, {"x": x})[0])
    if reader in narrow_readers:
        assert packed_bytes(cli, contents, x, device) <= 1.3 * len(contents)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", FORMATS)
def test_on_the_cpu(cli, name, reader):
    check(cli, name, reader, "cpu")


@pytest.mark.parametrize("reader", ["MatMul", "Gather"])
@pytest.mark.parametrize("name", ["float16", "uint4 by column"])
def test_on_opencl(cli, name, reader):
    check(cli, name, reader, "opencl")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_model_that_computes_in_16_bits(cli, dtype):
    weights, x = (random(ROWS, COLUMNS) / 16).astype(dtype), random(5, ROWS)
    nodes = [
        helper.make_node("Cast", ["x"], ["a"], to=helper.np_dtype_to_tensor_dtype(weights.dtype)),
        helper.make_node("MatMul", ["a", "w"], ["b"]),
        helper.make_node("Cast", ["b"], ["y"], to=TensorProto.FLOAT),
    ]
    contents = make_model(nodes, {"x": x}, {"w": weights}, ["y"], 21)
    (y,) = tilewise.Model(contents).run(None, {"x": x})
    assert_close(
        y, (x.astype(dtype).astype("f") @ weights.astype("f")).astype(dtype).astype("f"), 3e-4
    )
    assert packed_bytes(cli, contents, x, "cpu") <= 1.3 * len(contents)
