"""RNN, GRU and LSTM, held to ONNX Runtime."""

import numpy as np
import pytest

import tilewise
from single_node import assert_agrees, one_node
from small_models import assert_identical, random
from test_onnx_windows import run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OUTPUTS = {"RNN": 2, "GRU": 2, "LSTM": 3}
DIRECTIONS = ["forward", "reverse", "bidirectional"]
HIDDEN = 5


def operands_of(op, time=4, batch=3, direction="forward"):
    """X, W, R, B, no lengths, and then the initial states and any peepholes."""
    count = 2 if direction == "bidirectional" else 1
    width = GATES[op] * HIDDEN
    operands = [random(time, batch, 2), random(count, width, 2), random(count, width, HIDDEN) / 2]
    operands += [random(count, 2 * width), None, random(count, batch, HIDDEN)]
    if op == "LSTM":
        operands += [random(count, batch, HIDDEN, seed=1), random(count, 3 * HIDDEN)]
    return operands


def layer(op, operands, **options):
    return one_node(op, *operands, outputs=OUTPUTS[op], hidden_size=HIDDEN, **options)


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("op", GATES)
def test_a_layer_agrees_with_onnxruntime(op, seed):
    device = "opencl" if seed % 4 == 0 else "cpu"
    rng = np.random.default_rng(seed)
    time, batch = rng.integers(1, 5, 2)
    options = {"direction": DIRECTIONS[seed % 3], "opset": int(rng.choice([7, 14, 22]))}
    operands = operands_of(op, time, batch, options["direction"])
    operands[4] = rng.integers(1, time + 1, batch, np.int32)
    operands[3:] = [operand if rng.random() < 0.6 else None for operand in operands[3:]]
    if rng.random() < 0.4:
        options["clip"] = 0.7
    if op != "RNN":
        options["input_forget" if op == "LSTM" else "linear_before_reset"] = seed % 2
    model, feed = layer(op, operands, fed=int(rng.choice([1, 8])), **options)
    assert_agrees(model, feed, tilewise.Model(model, device))


@pytest.mark.parametrize(
    ("names", "alphas", "betas"),
    [
        (["HardSigmoid", "Elu", "Softsign"], [0.3, 0.8], [0.4]),
        (["Sigmoid", "LeakyRelu", "ScaledTanh"], [0.1, 1.5], [0.6]),
        (["Softsign", "Affine", "Softplus"], [0.5], [0.1]),
        (["HardSigmoid", "ThresholdedRelu", "Relu"], [0.2, 0.3], [0.5]),
    ],
)
def test_activations_take_their_parameters_in_turn(names, alphas, betas):
    options = {
        "direction": "bidirectional",
        "activations": ["Sigmoid", "Tanh", "Tanh", *names],
        "activation_alpha": alphas,
        "activation_beta": betas,
    }
    assert_agrees(*layer("LSTM", operands_of("LSTM", direction="bidirectional"), **options))


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(op):
    options = {"outputs": OUTPUTS[op], "direction": "bidirectional"}
    operands = operands_of(op, direction="bidirectional")
    operands[4] = np.int32([4, 1, 3])
    y, *states = run(op, *operands, **options)
    swapped = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(operands)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for got, wanted in zip(run(op, *swapped, layout=1, **options), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-6, strict=True)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_layer_is_two_steps_at_any_length(cli, device):
    operands = operands_of("LSTM", direction="bidirectional")
    model = cli.write("m.onnx", layer("LSTM", operands, direction="bidirectional")[0])
    plan = cli.json("inspect", model, "--shape=20000x3x2", "--device", device)["plan"]
    steps = [step for step in plan["steps"] if step["algorithm"] != "view" and step["op"] != "Copy"]
    assert [step["op"] for step in steps] == ["MatMul", "Recurrent"]
    assert all(step["device"].startswith(device) for step in steps)


def test_one_model_takes_other_lengths_and_ignores_what_follows_them():
    operands = operands_of("GRU", direction="bidirectional")
    operands[4] = np.int32([4, 4, 4])
    model, feed = layer("GRU", operands, direction="bidirectional", fed=5)
    ours = tilewise.Model(model)
    assert_agrees(model, feed, ours)
    feed["x4"] = np.int32([2, 4, 1])
    assert_agrees(model, feed, ours)
    expected = ours.run(None, feed)
    feed["x0"][2:, 0] = np.nan
    for got, wanted in zip(ours.run(None, feed), expected, strict=True):
        assert_identical(got, wanted)


@pytest.mark.parametrize(("time", "batch", "length"), [(0, 2, None), (3, 0, None), (3, 2, 0)])
def test_an_empty_sequence_keeps_its_initial_state(time, batch, length):
    operands = operands_of("LSTM", time, batch)
    operands[4] = None if length is None else np.full(batch, length, np.int32)
    y, hidden, cell = run("LSTM", *operands, outputs=3)
    assert_identical(y, np.zeros((time, 1, batch, HIDDEN), np.float32))
    assert_identical(hidden, operands[5])
    assert_identical(cell, operands[6])


@pytest.mark.parametrize(
    ("index", "operand", "options", "cause"),
    [
        (0, random(4, 3), {}, "X must be floats with 3 axes"),
        (1, random(1, 20, 3), {}, r"W must be \[1,20,2\]"),
        (3, random(1, 20), {}, r"B must be \[1,40\]"),
        (4, np.int32([1, 5, 1]), {}, "has the length 5, but there are 4"),
        (6, random(1, 1, HIDDEN), {}, "initial_c must be"),
        (4, None, {"hidden_size": 4}, r"R must be \[1,16,4\]"),
        (4, None, {"direction": "bidirectional"}, r"R must be \[2,"),
        (4, None, {"activations": ["Tanh"]}, "must have 3 names"),
        (4, None, {"activations": ["Tanh", "Tanh", "Cosh"]}, 'no activation "Cosh"'),
        (4, None, {"clip": -1.0}, "clip must be positive"),
        (4, None, {"layout": 1, "opset": 13}, '"layout" is not supported'),
    ],
)
def test_an_impossible_layer_is_refused(index, operand, options, cause):
    operands = operands_of("LSTM")
    operands[index] = operand
    with pytest.raises(tilewise.Error, match=cause):
        run("LSTM", *operands, **options)
