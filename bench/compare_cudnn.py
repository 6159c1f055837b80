"""Times Tilewise's OpenCL back end beside PyTorch with cuDNN, on an NVIDIA GPU.

PyTorch runs the module of networks.py that the file is named for, as a careful user would: with
BatchNorm folded, channels-last, cudnn.benchmark on, and replayed as a CUDA graph. In f32 it has
TF32 on. In f16 it goes through torch.compile, and its input is float16 already, where ours is the
model's float32. Both sides keep their data on the GPU, and wait for each run. They take turns as in
turns.py. The error is ours, against plain float32 on the CPU.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch.fx.experimental.optimization import fuse

import networks
import tilewise
from compare import BUILD_FOLDER, positive
from turns import time_in_turns
from workload import Arrays, relative_error

NAMES = ("resnet50", "vgg16", "mobilenet_v2", "efficientnet_b0", "convnext_tiny", "vit_b_16")
PEERS = {"f32": "TF32", "f16": "torch.compile in float16", "strict": "float32 without TF32"}
TOLERANCES = {"f32": 1e-4, "f16": 1e-2, "strict": 1e-4}
HEADING = f"{'Model':<20} Batch  Tilewise ms  PyTorch ms  Speed-up    Error"


class Replay:
    """PyTorch's run of a network on one input."""

    def __init__(self, name: str, precision: str, x: torch.Tensor) -> None:
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = precision != "strict"
        torch.backends.cuda.matmul.allow_tf32 = precision != "strict"
        module = networks.build(name)
        if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in module.modules()):
            module = fuse(module)
        dtype = torch.float16 if precision == "f16" else torch.float32
        # Without tensor cores, cuDNN is faster with the channels first.
        layout = torch.contiguous_format if precision == "strict" else torch.channels_last
        module = module.to("cuda", dtype).to(memory_format=layout)
        # The graph points into these two.
        self.x = x.to("cuda", dtype).contiguous(memory_format=layout)
        self.module = torch.compile(module, dynamic=False) if precision == "f16" else module
        self.graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            for _ in range(3):
                self.module(self.x)
            with torch.cuda.graph(self.graph):
                self.module(self.x)

    def __call__(self) -> Arrays:
        self.graph.replay()
        torch.cuda.synchronize()
        return []


class Comparison:
    """Both sides, compiled and ready to be timed."""

    def __init__(self, path: Path, precision: str, batch: int) -> None:
        self.label = f"{path.stem:<20} {batch:5}"
        shape = (batch, *networks.KNOWN[path.stem].input_shape)
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        self.peer = Replay(path.stem, precision, torch.from_numpy(x))
        self.model = tilewise.Model(path, device="opencl", precision=precision)
        [port] = self.model.get_inputs()
        self.feed = {port.name: tilewise.upload(x)}
        expected = tilewise.Model(path, precision="strict").run(None, {port.name: x})
        self.error = relative_error(self.model.run(None, self.feed), expected)

    def run_ours(self) -> Arrays:
        self.model.run_on_device(None, self.feed)
        return []

    def measure(self, rounds: int) -> float:
        """Prints a row of the table, and gives the speed-up."""
        times = time_in_turns({"ours": self.run_ours, "peer": self.peer}, rounds)
        ours, peer = (np.median(times[side]) * 1e3 for side in ("ours", "peer"))
        speedup = float(np.median(times["peer"] / times["ours"]))
        print(f"{self.label} {ours:12.3f} {peer:11.3f} {speedup:9.2f} {self.error:8.1e}")
        return speedup


def exported_networks() -> list[Path]:
    folder = BUILD_FOLDER / "networks"
    subprocess.run([sys.executable, networks.__file__, folder, *NAMES], check=True)
    return [folder / f"{name}.onnx" for name in NAMES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", type=Path, nargs="*", metavar="MODEL", help="from networks.py (default: six)")
    add("--batches", type=positive, nargs="+", default=[1, 32])
    add("--rounds", type=positive, default=5, help="turns for each (default: 5)")
    add("--precision", choices=PEERS, default="f32")
    arguments = parser.parse_args()
    if unknown := {path.stem for path in arguments.models} - networks.KNOWN.keys():
        parser.error(f"networks.py has no {', '.join(sorted(unknown))}")
    paths = arguments.models or exported_networks()

    print("OpenCL:", *(device.description for device in tilewise.devices()[1:]), sep="\n  ")
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}:")
    print(f"  {torch.cuda.get_device_name()}, {PEERS[arguments.precision]}")
    print(HEADING)
    speedups: dict[int, list[float]] = {batch: [] for batch in arguments.batches}
    agree = True
    for path in paths:
        for batch in arguments.batches:
            torch.compiler.reset()  # or it would stop compiling after a few shapes
            comparison = Comparison(path, arguments.precision, batch)
            speedups[batch].append(comparison.measure(arguments.rounds))
            agree = agree and comparison.error <= TOLERANCES[arguments.precision]
    for batch, ratios in speedups.items():
        print(f"Geometric mean at batch {batch}: {statistics.geometric_mean(ratios):.2f}")
    if not agree:
        print("the outputs differ", file=sys.stderr)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
