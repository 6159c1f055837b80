"""OrtValue and IOBinding. A test that takes `ort` runs on ONNX Runtime itself too."""

import numpy as np
import onnxruntime
import pytest

import small_models as models
import tilewise
import tilewise.onnxruntime as ours
from small_models import assert_identical, counting, random
from tilewise.onnxruntime import _providers
from tilewise.onnxruntime.capi import onnxruntime_pybind11_state as errors

on_both_runtimes = pytest.mark.parametrize("ort", [ours, onnxruntime], ids=["ours", "theirs"])
MODEL = models.sum_and_difference()


@pytest.fixture(autouse=True)
def with_gpu(monkeypatch):
    """The first OpenCL device counts as a GPU, whatever it is."""
    monkeypatch.setattr(_providers, "gpus", lambda: ("opencl:0",))


@pytest.mark.parametrize("dtype", models.ELEMENT_TYPES)
def test_a_value_describes_itself_as_onnx_runtimes_does(dtype):
    array = counting(dtype, 2, 3)
    value, expected = (ort.OrtValue.ortvalue_from_numpy(array) for ort in (ours, onnxruntime))
    for question in (
        *("shape", "data_type", "element_type", "device_name", "data_ptr", "has_value"),
        *("tensor_size_in_bytes", "is_tensor", "is_sparse_tensor", "is_tensor_sequence"),
    ):
        assert getattr(value, question)() == getattr(expected, question)(), question
    by_number = ours.OrtValue.ortvalue_from_shape_and_type([2], expected.element_type())
    assert by_number.numpy().dtype == dtype


@on_both_runtimes
def test_a_value_shares_its_arrays_memory(ort):
    array = random(2, 3)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(random(2, 3, seed=1))
    assert_identical(array, random(2, 3, seed=1))
    assert np.shares_memory(np.from_dlpack(value), array)
    assert ort.OrtValue.from_dlpack(array).data_ptr() == array.ctypes.data
    with pytest.raises(RuntimeError):
        value.update_inplace(random(4))


@on_both_runtimes
def test_values_go_in_and_come_out(ort):
    value = ort.OrtValue.ortvalue_from_numpy(random(2, 3))
    (total,) = ort.InferenceSession(MODEL).run_with_ort_values(["sum"], {"a": value, "b": value})
    assert_identical(total.numpy(), 2 * random(2, 3))


@on_both_runtimes
def test_each_run_reads_and_writes_the_bound_memory(ort):
    session = ort.InferenceSession(MODEL)
    a, b, total = random(2, 3), random(2, 3, seed=1), np.zeros((2, 3), "f")
    binding = session.io_binding()
    binding.bind_cpu_input("a", a)
    binding.bind_input("b", "cpu", 0, np.float32, b.shape, b.ctypes.data)
    binding.bind_output("difference")
    binding.bind_output("sum", "cpu", 0, np.float32, total.shape, total.ctypes.data)
    for _ in range(2):
        a += 1
        b *= 2
        session.run_with_iobinding(binding)
        assert_identical(total, a + b)
        assert_identical(binding.get_outputs()[0].numpy(), a - b)
        copies = binding.copy_outputs_to_cpu()
        assert_identical(copies[1], total)
        assert not np.shares_memory(copies[1], total)
    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)


@pytest.mark.parametrize("provider", ["CPUExecutionProvider", "CUDAExecutionProvider"])
def test_values_on_a_gpu_are_bound_as_values_or_by_their_handles(provider):
    session = ours.InferenceSession(MODEL, providers=[provider])
    a, b = random(2, 3), random(2, 3, seed=1)
    first = ours.OrtValue.ortvalue_from_numpy(a, "cuda", 0)
    second = ours.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, "cuda")
    second.update_inplace(b)
    binding = ours.IOBinding(session)
    binding.bind_ortvalue_input("a", first)
    binding.bind_input("b", second.device_name(), 0, np.float32, second.shape(), second.data_ptr())
    binding.bind_output("sum", "cuda")
    binding.bind_output("difference", "cpu")
    session.run_with_iobinding(binding)
    total, difference = binding.get_outputs()
    assert (total.device_name(), difference.device_name()) == ("cuda", "cpu")
    assert_identical(total.numpy(), a + b)
    assert_identical(difference.numpy(), a - b)

    binding.bind_ortvalue_output("difference", total)
    session.run_with_iobinding(binding)
    assert_identical(total.numpy(), a - b)
    with pytest.raises(errors.InvalidArgument, match=r"bound as float32\[3, 3\]"):
        binding.bind_input("b", "cuda", 0, np.float32, [3, 3], second.data_ptr())


def test_an_empty_tensor_needs_no_address():
    session = ours.InferenceSession(MODEL)
    binding = session.io_binding()
    for name in "ab":
        binding.bind_input(name, "cpu", 0, np.float32, [0, 3], 0)
    binding.bind_output("sum", "cpu", 0, np.float32, [0, 3], 0)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 3]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda io: io.bind_cpu_input("q", random(2)), 'no input "q"'),
        (lambda io: io.bind_input("a", "cuda", 0, np.float32, [2, 3], 4096), "CUDA memory"),
        (lambda io: io.bind_input("a", "cpu", 0, np.float32, [2, 3], 0), "null"),
        (lambda io: io.bind_input("a", "cpu", 0, np.float32, [-1, 3], 0), "negative"),
        (lambda io: io.bind_input("a", "cpu", 0, np.complex64, [2, 3], 0), "element type"),
        (lambda io: io.bind_output("sum", buffer_ptr=4096), "needs an element_type"),
        (lambda io: io.bind_output("sum", "cann"), 'device type "cann"'),
        (lambda io: io.bind_output("sum", "cuda", 1), "no GPU 1"),
        (lambda io: (io.bind_output("sum"), io.get_outputs()), "no value until"),
    ],
)
def test_a_wrong_binding_is_refused(call, cause):
    with pytest.raises(tilewise.Error, match=cause):
        call(ours.InferenceSession(MODEL).io_binding())
