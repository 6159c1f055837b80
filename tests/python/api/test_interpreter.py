"""How the module lives with the interpreter: the GIL, and exit."""

import pickle
import subprocess
import sys
import threading
from functools import partial

import pytest

import small_models as models
import tilewise
from small_models import random
from tilewise import ops, vision


def lets_another_thread_run(call):
    noticed = threading.Event()
    most_calls = 2000
    calls = 0

    def call_until_noticed():
        nonlocal calls
        while not noticed.is_set() and calls < most_calls:
            call()
            calls += 1

    # Whatever a first call imports or opens gives up the GIL too.
    call()
    # With no forced switches, this thread goes on only when the other gives up the GIL, or ends.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=call_until_noticed)
        thread.start()
        noticed.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    return 0 < calls < most_calls


@pytest.mark.parametrize("name", ["path", "bytes", "pickle", "run", "ops", "fill", "vision", "sum"])
def test_long_calls_release_the_gil(name, tmp_path):
    x = random(8, 32, 24, 24)
    contents = models.convnet(x.shape)
    (tmp_path / "m.onnx").write_bytes(contents)
    model = tilewise.Model(contents, threads=1)
    calls = {
        "path": partial(tilewise.Model, tmp_path / "m.onnx"),
        "bytes": partial(tilewise.Model, contents),
        "pickle": partial(pickle.loads, pickle.dumps(model)),
        "run": partial(model.run, None, {"x": x}),
        "ops": partial(ops.softmax, x),
        "fill": partial(ops.fill, x),
        "vision": partial(vision.median3x3, x.reshape(256, -1)),
        "sum": partial(sum, range(999)),
    }
    # Python's own sum shows that the test can tell.
    assert lets_another_thread_run(calls[name]) == (name != "sum")


BUSY_DAEMONS = """
import os, sys, threading
import numpy, tilewise

path, device = sys.argv[1:]
model = tilewise.Model(path, device, threads=2)
x = numpy.ones((1, 8, 12, 12), numpy.float32)
resident = model.run_on_device(None, {"x": x})

def fail():
    try:
        model.run(None, {})
    except tilewise.Error:
        pass

def repeat(call, started):
    while True:
        call()
        started.set()

for call in (
    lambda: model.run(None, {"x": x}),
    lambda: tilewise.Model(path, device),
    lambda: tilewise.ops.max_pool2d(x, 2, device=device),
    fail,
):
    started = threading.Event()
    threading.Thread(target=repeat, args=(call, started), daemon=True).start()
    started.wait()
"""


def assert_exits_cleanly(script, tmp_path, device):
    (tmp_path / "m.onnx").write_bytes(models.pooling())
    command = [sys.executable, "-W", "ignore", "-c", script, tmp_path / "m.onnx", device]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_it_exits_cleanly_with_live_models_and_busy_daemon_threads(tmp_path, device):
    assert_exits_cleanly(BUSY_DAEMONS, tmp_path, device)


def test_a_forked_child_does_not_wait_at_exit_for_its_parents_calls(tmp_path):
    script = BUSY_DAEMONS + "if os.fork(): sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"
    assert_exits_cleanly(script, tmp_path, "cpu")
