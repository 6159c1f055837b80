"""tilewise.backend, the onnx package's backend API."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import small_models as models
import tilewise
from small_models import assert_identical, random
from tilewise import backend

A = random(4, 3)
B = random(4, 3, seed=1)


@pytest.mark.parametrize("inputs", [[A, B], (A, B), {"b": B, "a": A}], ids=type)
@pytest.mark.parametrize("entry", [backend, backend.Backend], ids=["module", "class"])
def test_inputs_and_outputs_go_by_position_or_by_name(entry, inputs):
    outputs = entry.prepare(onnx.load_from_string(models.sum_and_difference())).run(inputs)
    assert len(outputs) == 2
    assert_identical(outputs[0], A + B)
    assert_identical(outputs["difference"], A - B)


@pytest.mark.parametrize("value", [A, np.float32(3), np.int8(-3)], ids=np.shape)
def test_a_lone_array_or_scalar_is_the_only_input(value):
    (output,) = backend.run_model(models.identity(value.shape, value.dtype), value)
    assert_identical(output, np.asarray(value))


def test_a_wrong_number_of_inputs_is_refused():
    with pytest.raises(tilewise.Error, match=r"\['a', 'b'\].* 1"):
        backend.run_model(models.sum_and_difference(), [A])


def test_a_model_may_be_a_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(models.identity([4, 3]))
    assert_identical(backend.run(path, A)[0], A)


def test_options_reach_the_model_and_other_keywords_are_ignored():
    assert backend.is_compatible(models.identity([2]), threads=1, rtol=1e-3)
    with pytest.raises(tilewise.Error, match="precision"):
        backend.prepare(models.identity([2]), precision="f8")


def test_a_model_is_compatible_if_it_loads():
    assert backend.is_compatible(models.convnet())
    assert not backend.is_compatible(models.unsupported())
    assert not backend.is_compatible(models.convnet(), "TPU")


def test_cuda_stands_for_opencl():
    opencl_count = len(tilewise.devices()) - 1
    assert backend.supports_device("CPU")
    assert (
        backend.supports_device("CUDA") == backend.supports_device("opencl") == (opencl_count > 0)
    )
    assert not backend.supports_device("TPU")
    with pytest.raises(tilewise.Error, match="OpenCL"):
        backend.prepare(models.identity([2]), f"CUDA:{opencl_count}")


def test_run_node_passes_over_omitted_inputs():
    (output,) = backend.run_node(make_node("Clip", ["x", "", "most"], ["y"]), [A, np.float32(0)])
    assert_identical(output, np.minimum(A, 0))


def test_run_node_takes_one_tensor_twice():
    assert_identical(backend.run_node(make_node("Mul", ["x", "x"], ["y"]), [A, A])[0], A * A)


def test_run_node_follows_the_opset_that_is_given():
    node = make_node("Clip", ["x"], ["y"], max=0.0)
    assert_identical(backend.run_node(node, A, opset_version=10)[0], np.minimum(A, 0))
    with pytest.raises(tilewise.Error, match="max"):
        backend.run_node(node, A)


def test_run_node_names_an_unknown_operator():
    with pytest.raises(tilewise.Error, match="Frobnicate"):
        backend.run_node(make_node("Frobnicate", ["x"], ["y"]), A)


def test_only_the_backend_needs_the_onnx_package():
    program = """
import sys
sys.modules["onnx"] = None
import tilewise
assert not hasattr(tilewise, "backend")
del sys.modules["onnx"]
assert tilewise.backend.supports_device("CPU")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
