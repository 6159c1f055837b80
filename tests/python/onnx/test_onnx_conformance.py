"""The onnx package's own tests, through tilewise.backend, on the device of --onnx-device."""

import re

import numpy as np
import onnxruntime
import pytest

import tilewise
from onnx_cases import cases_in_scope
from tilewise import backend

# The tests that must be refused, by a pattern for their names, and the reason that must be given.
REFUSED = {
    r"training_dropout": "training",
}

# The tests that are held to ONNX Runtime in place of their own outputs.
DISPUTED = {
    # In onnx 1.24 its divisor counts what ceil_mode adds beyond the pads, which no pad covers.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}

# Their expected outputs are one draw of random numbers.
RANDOM = "bernoulli"

CASES = {case.name: case for case in cases_in_scope() if RANDOM not in case.name}


def reason_to_refuse(name):
    return next((reason for pattern, reason in REFUSED.items() if re.search(pattern, name)), None)


def onnxruntime_outputs(model, inputs):
    session = onnxruntime.InferenceSession(model)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_agrees(actual, expected):
    """The expected floats have rounding errors too, which near zero are those of larger terms."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=10))
    relative = 4e-3 if expected.dtype == np.float16 else 1e-3
    np.testing.assert_allclose(actual, expected, rtol=relative, atol=1e-6 * largest)


@pytest.mark.parametrize("name", [name for name in CASES if not reason_to_refuse(name)])
def test_it_gives_the_expected_outputs(name, onnx_device):
    case = CASES[name]
    model = backend.prepare(case.model, onnx_device)
    for inputs, given in case.data_sets:
        outputs = onnxruntime_outputs(case.model, inputs) if name in DISPUTED else given
        for actual, expected in zip(model.run(inputs), outputs, strict=True):
            assert_agrees(actual, np.asarray(expected))


@pytest.mark.parametrize("name", [name for name in CASES if reason_to_refuse(name)])
def test_it_refuses_and_says_why(name, onnx_device):
    inputs, _ = CASES[name].data_sets[0]
    with pytest.raises(tilewise.Error, match=reason_to_refuse(name)):
        backend.run_model(CASES[name].model, inputs, onnx_device)


def test_the_scope_is_not_empty_by_mistake():
    assert len(CASES) > 1600
