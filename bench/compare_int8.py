"""Quantises ONNX files with ONNX Runtime's tool, and times Tilewise on the results: beside its own
float32 run of the original, and beside ONNX Runtime on the same quantised file. On an OpenCL
device, the data stays there, and its own float16 takes the place of ONNX Runtime.

The activations are uint8, which is what ONNX Runtime is fastest with on x86, and the weights are
int8 with a scale for each channel. Without VNNI its sums saturate, so there the difference between
the outputs is large, and its speed is not that of an exact result. With
--reduce-range the weights have 7 bits, and it is exact everywhere.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from onnxruntime import quantization

import tilewise
from compare import BUILD_FOLDER, positive
from peers import open_onnxruntime
from turns import time_in_turns
from workload import Arrays, Feed, Run, Workload, make_workload, relative_error


class OneSample:
    def __init__(self, feed: Feed) -> None:
        self.left = [feed]

    def get_next(self) -> Feed | None:
        return self.left.pop() if self.left else None


def quantized_file(workload: Workload, folder: Path, reduce_range: bool) -> Path:
    path = folder / f"{workload.path.stem}_qdq{'_7bit' if reduce_range else ''}.onnx"
    if not path.exists():
        staged = path.with_suffix(".part")
        quantization.quantize_static(
            workload.path,
            staged,
            OneSample(workload.feed),
            per_channel=True,
            reduce_range=reduce_range,
            activation_type=quantization.QuantType.QUInt8,
        )
        staged.replace(path)
    return path


def run_of(model: tilewise.Model, feed: Feed, device: str) -> Run:
    if device.startswith("cpu"):
        return lambda: model.run(None, feed)
    resident = {name: tilewise.upload(array, device) for name, array in feed.items()}

    def run() -> Arrays:
        model.run_on_device(None, resident)
        return []

    return run


def compare(path: Path, arguments: argparse.Namespace) -> str:
    load = partial(tilewise.Model, device=arguments.device, threads=arguments.threads)
    floats = load(path)
    workload = make_workload(path, floats, {}, arguments.batch, arguments.threads)
    quantized = quantized_file(workload, arguments.folder, arguments.reduce_range)
    integers = load(quantized)
    ours = partial(run_of, feed=workload.feed, device=arguments.device)
    onnxruntime = open_onnxruntime(replace(workload, path=quantized))
    rival = onnxruntime if arguments.device.startswith("cpu") else ours(load(path, precision="f16"))
    runs = {"int8": ours(integers), "float32": ours(floats), "rival": rival}
    times = time_in_turns(runs, arguments.rounds)
    own, other = (np.median(times[name] / times["int8"]) for name in ("float32", "rival"))
    difference = relative_error(integers.run(None, workload.feed), onnxruntime())
    milliseconds = np.median(times["int8"]) * 1e3
    return f"{path.stem:20} {milliseconds:8.2f} {own:12.2f} {other:17.2f} {difference:11.1e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="a float32 ONNX file")
    add("--folder", type=Path, default=BUILD_FOLDER / "quantized", help="keeps the quantised files")
    add("--reduce-range", action="store_true", help="quantise the weights to 7 bits")
    add("--batch", type=positive, help="the size of a dynamic first axis (default: 1)")
    add("--threads", type=positive, default=1, help="for every runtime (default: 1)")
    add("--rounds", type=positive, default=15, help="turns for each runtime (default: 15)")
    add("--device", default="cpu", help="Tilewise's device (default: cpu)")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    rival = "Over ONNX Runtime" if arguments.device.startswith("cpu") else "Over float16"
    print(f"{'Model':20} {'int8 ms':>8} {'Over float32':>12} {rival:>17} {'Difference':>11}")
    for path in arguments.models:
        print(compare(path, arguments), flush=True)


if __name__ == "__main__":
    main()
