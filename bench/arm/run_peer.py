"""Runs under the emulator: run_peer.py FILE..., for the files of peer_models.py.

For each file it marks one warm run on one thread for counter.c, and prints the relative L2 error.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# A function that runs the model, which is warm, and one that then gives its output.
Runner = tuple[Callable[[], object], Callable[[], Array]]

MARK = 0x7FFFFFF0
ACTIVATION_SCALE = 1 / 64


def open_onnxruntime(path: Path, x: Array) -> Runner:
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feed = {session.get_inputs()[0].name: x.astype("f2") if path.name.startswith("f16") else x}
    for _ in range(2):  # It plans its memory on the second run.
        session.run(None, feed)
    outputs: list[Array] = []
    return lambda: outputs.extend(session.run(None, feed)), lambda: outputs[-1]


def open_litert(path: Path, x: Array) -> Runner:
    interpreter = import_module("ai_edge_litert.interpreter").Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    port = interpreter.get_input_details()[0]["index"]
    interpreter.set_tensor(port, x)
    interpreter.invoke()
    interpreter.set_tensor(port, x)
    output = interpreter.get_output_details()[0]["index"]
    return interpreter.invoke, lambda: interpreter.get_tensor(output)


def open_mnn(path: Path, x: Array) -> Runner:
    mnn = import_module("MNN")
    interpreter = mnn.Interpreter(str(path))
    precision = "low" if path.name.startswith("f16") else "high"
    session = interpreter.createSession({"numThread": 1, "precision": precision})

    def planar(values: Array) -> Any:
        return mnn.Tensor(
            values.shape, mnn.Halide_Type_Float, values, mnn.Tensor_DimensionType_Caffe
        )

    def output() -> Array:
        result = interpreter.getSessionOutput(session)
        host = planar(np.zeros(result.getShape(), np.float32))
        result.copyToHostTensor(host)
        return np.array(host.getNumpyData())

    port = interpreter.getSessionInput(session)
    port.copyFrom(planar(x))
    interpreter.runSession(session)
    port.copyFrom(planar(x))
    return lambda: interpreter.runSession(session), output


def mark() -> None:
    with contextlib.suppress(OSError):
        os.getpgid(MARK)


def count(path: Path) -> None:
    precision, layout, suffix = path.name.split(".")
    data = np.load(path.with_name("data.npz"))
    order = (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
    x, expected = (np.ascontiguousarray(data[name].transpose(order)) for name in "xy")
    if precision == "int8":
        x = (x / ACTIVATION_SCALE).round().astype(np.int8)
        expected = expected / ACTIVATION_SCALE
    run, output = {"onnx": open_onnxruntime, "tflite": open_litert, "mnn": open_mnn}[suffix](
        path, x
    )
    mark()
    run()
    mark()
    error = np.linalg.norm(output().reshape(expected.shape) - expected) / np.linalg.norm(expected)
    print(f"error: {error:.1e}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        count(Path(argument))
