"""Times Tilewise's OpenCL back end beside PyTorch with cuDNN, on an NVIDIA GPU.

PyTorch computes the same ONNX file, node by node, with the file's weights. The exporter has folded
the BatchNorms; cudnn.benchmark is on, TF32 is off unless --tf32 is given, and the whole is replayed
as a CUDA graph. Both sides keep their data on the GPU, and wait for each run. They take turns as in
turns.py.

On tensor cores, PyTorch is channels-last. In f16 its input is float16 already, and ours is the
model's float32. The error is always against PyTorch in float32, without TF32.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn import functional

import tilewise
from compare import positive
from turns import time_in_turns
from workload import Arrays, input_shape, relative_error

Attributes = dict[str, Any]
TOLERANCES = {"f32": 1e-4, "f16": 1e-2}


def window(attributes: Attributes) -> Attributes:
    top, left, bottom, right = attributes.get("pads", [0] * 4)
    if (top, left) != (bottom, right):
        raise ValueError("PyTorch has no unequal pads")
    return {"stride": attributes.get("strides", 1), "padding": (top, left)}


def convolution(attributes: Attributes) -> Attributes:
    groups = attributes.get("group", 1)
    return window(attributes) | {"dilation": attributes.get("dilations", 1), "groups": groups}


def pooling(attributes: Attributes) -> Attributes:
    ceil_mode = bool(attributes.get("ceil_mode"))
    return window(attributes) | {"kernel_size": attributes["kernel_shape"], "ceil_mode": ceil_mode}


# Enough for plain convolutional networks. Shapes and scalars are Python values.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, x, y: x + y,
    "AveragePool": lambda a, x: functional.avg_pool2d(
        x, count_include_pad=bool(a.get("count_include_pad")), **pooling(a)
    ),
    "Clip": lambda _, x, low, high: torch.clamp(x, low, high),
    "Concat": lambda a, *parts: (
        [size for part in parts for size in part]
        if isinstance(parts[0], list)
        else torch.cat(parts, a["axis"])
    ),
    "Conv": lambda a, *inputs: functional.conv2d(*inputs, **convolution(a)),
    "ConvTranspose": lambda a, *inputs: functional.conv_transpose2d(
        *inputs, output_padding=a.get("output_padding", 0), **convolution(a)
    ),
    "Gemm": lambda a, x, w, bias: functional.linear(x, w if a.get("transB") else w.T, bias),
    "MaxPool": lambda a, x: functional.max_pool2d(x, **pooling(a)),
    "Mul": lambda _, x, y: x * y,
    "ReduceMean": lambda a, x, axes: x.mean(axes, keepdim=bool(a.get("keepdims", 1))),
    "Relu": lambda _, x: torch.relu(x),
    "Reshape": lambda _, x, shape: x.reshape(shape),
    "Shape": lambda a, x: list(x.shape[a.get("start") : a.get("end")]),
    "Sigmoid": lambda _, x: torch.sigmoid(x),
    "Tanh": lambda _, x: torch.tanh(x),
}


class TorchNetwork:
    """A model with one input and one output."""

    def __init__(self, path: Path, precision: str, *, tf32: bool = False) -> None:
        self.precision = precision
        self.tf32 = tf32
        self.graph = onnx.load(path).graph
        self.constants = {}
        for initializer in self.graph.initializer:
            array = onnx.numpy_helper.to_array(initializer)
            is_weight = array.dtype == np.float32 and array.ndim > 0
            value = self.on_gpu(array) if is_weight else array.tolist()
            self.constants[initializer.name] = value

    def on_gpu(self, array: np.ndarray[Any, Any]) -> torch.Tensor:
        dtype = torch.float16 if self.precision == "f16" else torch.float32
        tensor = torch.tensor(array, dtype=dtype, device="cuda")
        if tensor.ndim == 4 and (self.tf32 or self.precision == "f16"):
            return tensor.to(memory_format=torch.channels_last)
        return tensor

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        torch.backends.cudnn.allow_tf32 = self.tf32
        torch.backends.cuda.matmul.allow_tf32 = self.tf32
        values = self.constants | {self.graph.input[0].name: x}
        last_readers = {name: node for node in list(self.graph.node) for name in node.input}
        for node in self.graph.node:
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            inputs = [values[name] for name in node.input]
            values[node.output[0]] = OPERATORS[node.op_type](attributes, *inputs)
            # As in a module's forward, a tensor's memory is used again once it is dead.
            for name in set(node.input):
                if last_readers[name] == node:
                    del values[name]
        return values[self.graph.output[0].name]


def compare(
    model: tilewise.Model, network: TorchNetwork, oracle: TorchNetwork, batch: int, rounds: int
) -> list[float]:
    """Our milliseconds, the peer's, the speed-up, and the relative error."""
    [port] = model.get_inputs()
    x = np.random.default_rng(0).normal(size=input_shape(port, batch)).astype(np.float32)
    feed = {port.name: tilewise.upload(x)}

    expected = oracle(oracle.on_gpu(x))
    resident = network.on_gpu(x)
    for _ in range(3):
        network(resident)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        network(resident)

    def run_ours() -> Arrays:
        model.run_on_device(None, feed)
        return []

    def run_peer() -> Arrays:
        graph.replay()
        torch.cuda.synchronize()
        return []

    times = time_in_turns({"ours": run_ours, "peer": run_peer}, rounds)
    return [
        float(np.median(times["ours"])) * 1e3,
        float(np.median(times["peer"])) * 1e3,
        float(np.median(times["peer"] / times["ours"])),
        relative_error(model.run(None, feed), [expected.cpu().numpy()]),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="an ONNX file")
    parser.add_argument("--batches", type=positive, nargs="+", default=[1, 32])
    parser.add_argument("--rounds", type=positive, default=5, help="turns for each (default: 5)")
    parser.add_argument("--precision", choices=TOLERANCES, default="f32")
    parser.add_argument("--tf32", action="store_true", help="let PyTorch round factors to TF32")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    print("OpenCL:", *(device.description for device in tilewise.devices()[1:]), sep="\n  ")
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}:")
    print(f"  {torch.cuda.get_device_name()}")

    print(f"{'Model':<20} Batch  Tilewise ms  cuDNN ms  Speed-up    Error")
    speedups: dict[int, list[float]] = {batch: [] for batch in arguments.batches}
    agree = True
    for path in arguments.models:
        model = tilewise.Model(path, device="opencl", precision=arguments.precision)
        oracle = TorchNetwork(path, "f32")
        network = TorchNetwork(path, arguments.precision, tf32=arguments.tf32)
        for batch in arguments.batches:
            ours, peer, speedup, error = compare(model, network, oracle, batch, arguments.rounds)
            print(f"{path.stem:<20} {batch:5} {ours:12.3f} {peer:9.3f} {speedup:9.2f} {error:8.1e}")
            speedups[batch].append(speedup)
            agree = agree and error <= TOLERANCES[arguments.precision]
    for batch, ratios in speedups.items():
        print(f"Geometric mean at batch {batch}: {statistics.geometric_mean(ratios):.2f}")
    if not agree:
        print("the outputs differ", file=sys.stderr)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
