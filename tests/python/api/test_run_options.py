"""What Model.run takes besides its inputs, and what models can share."""

import os
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import small_models as models
import tilewise
from small_models import assert_identical, random
from text_models import build

on_both_devices = pytest.mark.parametrize("device", ["cpu", "opencl"])
ENDLESS = """g (float[2] x) => (float[] y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float[] h) => (bool c, float[] h2) {
        h2 = Sin(h) }>
}"""


def failure_of(call):
    with pytest.raises(tilewise.Error) as caught:
        call()
    return caught.value


@on_both_devices
def test_what_only_other_outputs_need_is_not_computed(device):
    contents = build("g (float[2] x, int64 i) => (y, z) { y = Neg(x)  z = Gather(x, i) }")
    model = tilewise.Model(contents, device)
    feed = {"x": np.float32([1, 2]), "i": np.array(5)}
    assert_identical(model.run(["y"], feed)[0], np.float32([-1, -2]))
    assert "index 5" in str(failure_of(lambda: model.run(None, feed)))


@on_both_devices
def test_outputs_go_into_the_callers_arrays(device):
    model = tilewise.Model(models.sum_and_difference(), device)
    a, b, wide = random(2, 3), random(2, 3, seed=1), np.zeros((2, 6), np.float32)
    expected = a + b, a - b
    out = {"sum": a, "difference": wide[:, ::2]}
    results = model.run(None, {"a": a, "b": b}, out=out)
    assert results[0] is a
    assert results[1] is out["difference"]
    assert_identical(a, expected[0])
    assert_identical(wide[:, ::2], expected[1])
    assert not wide[:, 1::2].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": {"y": np.zeros(3, "f")}}, r'"y" is float32\[2\], but .* float32\[3\]'),
        ({"out": {"y": np.broadcast_to(np.float32(0), 2)}}, "read-only"),
        ({"out": {"z": np.zeros(2, "f")}}, 'no output "z"'),
        ({"out": [np.zeros(2, "f")]}, "must be a dict"),
        ({"cancel": True}, "threading.Event"),
    ],
)
def test_bad_options_of_a_run_are_refused(options, cause):
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(models.identity([2])).run(None, {"x": random(2)}, **options)


@on_both_devices
def test_a_loop_with_no_end_can_be_cancelled(device):
    model, cancel = tilewise.Model(build(ENDLESS), device), threading.Event()
    threading.Timer(0.05, cancel.set).start()
    assert failure_of(lambda: model.run(None, {"x": random(2)}, cancel=cancel)).kind == "cancelled"


def test_an_event_that_is_set_stops_even_the_shortest_run():
    model, cancel = tilewise.Model(models.identity([2])), threading.Event()
    assert_identical(model.run(None, {"x": random(2)}, cancel=cancel)[0], random(2))
    cancel.set()
    assert failure_of(lambda: model.run(None, {"x": random(2)}, cancel=cancel)).kind == "cancelled"


def test_ctrl_c_is_heard_during_a_run():
    model = tilewise.Model(build(ENDLESS))
    # A shell has its background jobs ignore the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.run(None, {"x": random(2)})
    signal.signal(signal.SIGINT, usual)


def test_errors_have_kinds():
    model = tilewise.Model(models.identity(["n"]), memory_limit=1 << 20)
    calls = {
        "bad_model": lambda: tilewise.Model(b"no model"),
        "unsupported": lambda: tilewise.Model(build("g (float x) => (y) { y = Frobnicate(x) }")),
        "device": lambda: tilewise.Model(models.identity([2]), "tpu"),
        "bad_input": lambda: model.run(None, {"x": np.zeros(2, np.int8)}),
        "out_of_memory": lambda: model.run(None, {"x": np.zeros(1 << 20, np.float32)}),
    }
    for kind, call in calls.items():
        assert pickle.loads(pickle.dumps(failure_of(call))).kind == kind
    assert failure_of(lambda: model.run("y", {})).kind == "bad_input"


def test_metadata_is_that_of_the_file():
    contents = onnx.load_from_string(models.identity([2]))
    assert tilewise.Model(contents.SerializeToString()).metadata == {}
    properties = {"names": "{0: 'chat'}", "caractères": "a\nb\0c", "empty": ""}
    onnx.helper.set_model_props(contents, properties)
    assert tilewise.Model(contents.SerializeToString()).metadata == properties


def test_the_arrays_for_two_outputs_may_interleave_but_not_overlap():
    model = tilewise.Model(build("g (float[3] x) => (y, z) { y = Neg(x)  z = Abs(x) }"))
    feed, both = {"x": np.float32([1, 2, 3])}, np.zeros(6, np.float32)
    model.run(None, feed, out={"y": both[::2], "z": both[::-2]})
    assert both.tolist() == [-1, 3, -2, 2, -3, 1]
    for y, z in [(both[:3], both[:3]), (both[:3], both[2:5]), (both[::2], both[:2:-1])]:
        with pytest.raises(tilewise.Error, match='outputs "y" and "z" overlap'):
            model.run(None, feed, out={"y": y, "z": z})


def thread_count():
    return len(list(Path("/proc/self/task").iterdir()))


def test_models_on_one_device_share_its_threads():
    before = thread_count()
    device = tilewise.Device(threads=3)
    loaded = [tilewise.Model(models.convnet(), device) for _ in range(4)]
    feed = {"x": random(1, 32, 24, 24)}
    results = [model.run(None, feed)[0] for model in loaded]
    assert thread_count() <= before + 2
    assert_identical(pickle.loads(pickle.dumps(loaded[0])).run(None, feed)[0], results[1])
    with pytest.raises(tilewise.Error, match="give them to the Device"):
        tilewise.Model(models.convnet(), device, threads=2)
