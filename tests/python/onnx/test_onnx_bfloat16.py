"""bfloat16 within a model, and at its borders."""

import ctypes
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto, helper

import tilewise
from single_node import make_model, one_node, run
from small_models import assert_identical, random

node = helper.make_node
WIDEN = node("Cast", ["narrow"], ["y"], to=TensorProto.FLOAT)


@pytest.mark.parametrize("device", ["cpu", "cpu:reference"])
def test_a_cast_rounds_to_nearest_and_ties_to_even(device):
    upper = np.arange(0, 1 << 16, 7, np.uint32)[:, None] << 16
    x = (upper | np.array([0, 0x7FFF, 0x8000, 0x8001], np.uint32)).view(np.float32)
    nodes = [node("CastLike", ["x", "like"], ["narrow"]), WIDEN]
    model = make_model(nodes, {"x": x}, {"like": np.zeros(1, bfloat16)}, ["y"], 21)
    with np.errstate(invalid="ignore"):
        expected = x.astype(bfloat16).astype(np.float32)
    assert_identical(tilewise.Model(model, device=device).run(None, {"x": x})[0], expected)


def test_a_constant_may_list_its_bits_as_integers():
    tensor = helper.make_tensor("w", TensorProto.BFLOAT16, [2], [1.5, -256.0])
    model = make_model([node("Constant", [], ["narrow"], value=tensor), WIDEN], {}, {}, ["y"], 21)
    assert_identical(tilewise.Model(model).run(None, {})[0], np.float32([1.5, -256]))


@pytest.mark.parametrize("op", ["MatMul", "RMSNormalization", "LayerNormalization", "Mean"])
def test_arithmetic_is_within_a_rounding_of_float32(op):
    x, w = random(8, 8).astype(bfloat16), random(8, 8, seed=1).astype(bfloat16)
    nodes = [node(op, ["x", "w"], ["narrow"]), WIDEN]
    (y,) = tilewise.Model(make_model(nodes, {}, {"x": x, "w": w}, ["y"], 23)).run(None, {})
    exact = run(op, x.astype(np.float32), w.astype(np.float32), opset=23)
    np.testing.assert_allclose(y, exact, rtol=2**-7)


def test_a_model_of_bfloat16_runs_at_that_precision_too():
    weights = {name: (random(64, 64, seed=ord(name)) / 8).astype(bfloat16) for name in "vw"}
    weights["b"] = random(64).astype(bfloat16)
    nodes = [node("Gemm", ["x", "v", "b"], ["h"]), node("Relu", ["h"], ["r"])]
    nodes.append(node("MatMul", ["r", "w"], ["y"]))
    feed = {"x": random(9, 64).astype(bfloat16)}
    model = make_model(nodes, feed, weights, ["y"], 21)
    expected, actual = (
        np.float32(tilewise.Model(model, precision=precision).run(None, feed)[0])
        for precision in ("f32", "bf16")
    )
    assert np.linalg.norm(actual - expected) < 2**-7 * np.linalg.norm(expected)


def test_python_feeds_and_reads_arrays_of_ml_dtypes():
    x = random(4, 6).astype(bfloat16)
    assert_identical(run("Cast", x[::-1, ::2], to=TensorProto.FLOAT), np.float32(x[::-1, ::2]))
    narrowed = run("Cast", np.float32(x), to=TensorProto.BFLOAT16)
    assert narrowed.dtype == bfloat16
    assert_identical(narrowed.view(np.uint16), x.view(np.uint16))


def test_an_output_may_be_written_into_such_an_array():
    model, feed = one_node("Neg", random(5).astype(bfloat16))
    out = np.zeros(5, bfloat16)
    tilewise.Model(model).run(None, feed, out={"y0": out})
    assert_identical(np.float32(out), -np.float32(feed["x0"]))


class BfloatProducer:
    """Exports bits through DLPack as bfloat16, as PyTorch and JAX do."""

    def __init__(self, array):
        self.bits = array.view(np.uint16)
        self.__dlpack_device__ = self.bits.__dlpack_device__

    def __dlpack__(self, **options):
        capsule = self.bits.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        type_code_offset, bfloat_code = 20, 4
        ctypes.c_uint8.from_address(tensor + type_code_offset).value = bfloat_code
        return capsule


def test_python_feeds_bfloat16_through_dlpack():
    x = random(3, 4).astype(bfloat16).T
    model, _ = one_node("Cast", x, to=TensorProto.FLOAT)
    (y,) = tilewise.Model(model).run(None, {"x0": BfloatProducer(x)})
    assert_identical(y, np.float32(x))


def test_an_output_without_ml_dtypes_says_what_to_install(monkeypatch):
    model, feed = one_node("Cast", random(3), to=TensorProto.BFLOAT16)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(tilewise.Error, match="pip install ml_dtypes"):
        tilewise.Model(model).run(None, feed)


def test_the_command_writes_bfloat16_as_float32(cli):
    model, feed = one_node("Cast", np.float32([257, 1.5]), to=TensorProto.BFLOAT16)
    outputs = cli.run(model, "-i", cli.write("x.npy", feed["x0"]))
    assert_identical(outputs["y0"], np.float32([256, 1.5]))
