"""Opens each runtime that Tilewise is timed beside: in true float32, and at its best settings.
OpenVINO can also be opened as it comes, which is in bfloat16 where the CPU has that.

An optional peer's package is imported only when the peer is opened.
"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from workload import Arrays, ComparisonError, Run, Workload


def open_onnxruntime(workload: Workload) -> Run:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = workload.threads
    # Its workers spin within a run, which is their best, and stop as it ends.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # It optimises further where it knows every size.
    for name, size in workload.named_sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(workload.path, options, ["CPUExecutionProvider"])
    return lambda: list(session.run(None, workload.feed))


def open_openvino(workload: Workload, *, in_float32: bool = True) -> Run:
    # Importing OpenVINO reports to its makers, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(workload.path)
    model.reshape({name: list(array.shape) for name, array in workload.feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": workload.threads,
    }
    if in_float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = core.compile_model(model, "CPU", settings)
    # Unless told otherwise, it takes no more threads than there are physical cores.
    if compiled.get_property("INFERENCE_NUM_THREADS") < workload.threads:
        compiled = core.compile_model(model, "CPU", settings | {"ENABLE_HYPER_THREADING": True})
    request = compiled.create_infer_request()
    return lambda: list(
        request.infer(workload.feed, share_inputs=True, share_outputs=True).values()
    )


def pytorch_source(path: Path) -> Any:
    """The PyTorch module that networks.py exported to the file; None for any other file."""
    if not all(find_spec(package) for package in PEERS["pytorch"].packages):
        return None
    import networks

    name = networks.exported_name(path)
    return networks.build(name) if name else None


def open_pytorch(workload: Workload) -> Run:
    import torch

    torch.set_num_threads(workload.threads)
    module = pytorch_source(workload.path)
    if module is None:
        raise ComparisonError("it runs only the networks that networks.py exports")
    # Its convolutions then need no change of layout between layers.
    module.to(memory_format=torch.channels_last)
    (image,) = map(torch.from_numpy, workload.feed.values())

    def run() -> Arrays:
        with torch.inference_mode():
            return [module(image.contiguous(memory_format=torch.channels_last)).numpy()]

    return run


def convert_for_ncnn(workload: Workload, folder: Path) -> None:
    """Writes model.ncnn.param and model.ncnn.bin, for a batch of 1."""
    import onnx
    import pnnx
    import torch

    shapes = [[1, *array.shape[1:]] for array in workload.feed.values()]
    # pnnx knows PyTorch's operators better than ONNX's.
    if (module := pytorch_source(workload.path)) is not None:
        source = folder / "model.pt"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trace: Any = torch.jit.trace
            trace(module, torch.zeros(shapes[0]), check_trace=False).save(source)
    else:
        # pnnx writes beside its source, and does not find weights that are in another file.
        source = folder / "model.onnx"
        onnx.save(onnx.load(workload.path), source)
    sizes = ",".join(map(str, shapes)).replace(" ", "")
    command = [pnnx.EXEC_PATH, source, f"inputshape={sizes}", "fp16=0"]
    if status := subprocess.run(command, cwd=folder, capture_output=True).returncode:
        raise ComparisonError(f"pnnx does not convert it (exit status {status})")


def open_ncnn(workload: Workload) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = workload.threads
    net.opt.use_vulkan_compute = False
    net.opt.use_bf16_packed = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    with tempfile.TemporaryDirectory() as folder:
        convert_for_ncnn(workload, Path(folder))
        stem = f"{folder}/model.ncnn"
        if net.load_param(f"{stem}.param") or net.load_model(f"{stem}.bin"):
            raise ComparisonError("it cannot load what pnnx converts this model to")

    def run_one(sample: Arrays) -> Arrays:
        outputs = []
        with net.create_extractor() as extractor:
            for index, array in enumerate(sample):
                # The copy has the padding between channels that its kernels expect.
                extractor.input(f"in{index}", ncnn.Mat(array).clone())
            for index in range(len(net.output_names())):
                status, output = extractor.extract(f"out{index}")
                if status:
                    raise ComparisonError(f"it fails to run this model (status {status})")
                outputs.append(np.array(output))
        return outputs

    def run() -> Arrays:
        samples = [run_one(list(sample)) for sample in zip(*workload.feed.values(), strict=True)]
        return [np.stack(parts) for parts in zip(*samples, strict=True)]

    return run


@dataclass(frozen=True)
class Peer:
    title: str
    open: Callable[[Workload], Run]
    # The runtime's own comes first.
    packages: tuple[str, ...]
    # The error that its own number format allows it.
    tolerance: float = 0


PEERS = {
    "onnxruntime": Peer("ONNX Runtime", open_onnxruntime, ("onnxruntime",)),
    "openvino": Peer("OpenVINO", open_openvino, ("openvino",)),
    "openvino-bf16": Peer(
        "OpenVINO as it comes", partial(open_openvino, in_float32=False), ("openvino",), 5e-2
    ),
    "ncnn": Peer("ncnn", open_ncnn, ("ncnn", "pnnx", "torch", "onnx")),
    "pytorch": Peer("PyTorch", open_pytorch, ("torch", "torchvision", "onnx")),
}
# The peer whose outputs are taken to be right.
REFERENCE = "onnxruntime"


def how_to_install(peer: str) -> str | None:
    """A message for the user; None if the peer is installed."""
    missing = [package for package in PEERS[peer].packages if not find_spec(package)]
    return f"{peer} is not installed: pip install {' '.join(missing)}" if missing else None
