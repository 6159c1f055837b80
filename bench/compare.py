"""Times Tilewise beside other runtimes on ONNX files, and checks that their outputs agree.

On a shared machine the same run can vary by half. So the runtimes take turns, in many short rounds,
and the speed-up is the median of the rounds' ratios. The exit status is 1 if a model fails or its
outputs differ.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import tilewise

Arrays = list[NDArray[Any]]
Feed = dict[str, NDArray[Any]]
Run = Callable[[], Arrays]

TURN_SECONDS = 0.1
# Far longer than any runtime's workers spin before they sleep.
PAUSE_SECONDS = 0.005


class ComparisonError(Exception):
    pass


@dataclass(frozen=True)
class Workload:
    path: Path
    feed: Feed
    named_sizes: dict[str, int]
    threads: int


@dataclass(frozen=True)
class Result:
    model: str
    shapes: dict[str, tuple[int, ...]]
    threads: int
    peer: str
    tilewise_ms: float
    peer_ms: float
    speedup: float
    speedup_quartiles: tuple[float, float]
    error: float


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


# To add a peer, add a function that opens it at its best settings, with no idle thread spinning.
PEERS: dict[str, Callable[[Workload], Run]] = {"onnxruntime": open_onnxruntime}


def input_shape(port: tilewise.Port, batch: int | None) -> list[int]:
    """The declared shape, where only the first axis may be dynamic."""
    if port.shape is None or not all(isinstance(size, int) for size in port.shape[1:]):
        raise ComparisonError(f"input {port.name} is {port.shape}: give --shape {port.name}=AxB...")
    shape = [size if isinstance(size, int) else batch or 1 for size in port.shape]
    if batch and shape and shape[0] != batch:
        raise ComparisonError(f"input {port.name} has a fixed batch of {shape[0]}")
    return shape


def random_input(generator: np.random.Generator, onnx_type: str, shape: list[int]) -> NDArray[Any]:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtype("float32" if name == "float" else name)
    # 0 and 1 are safe as indices.
    values = (
        generator.normal(size=shape) if dtype.kind == "f" else generator.integers(2, size=shape)
    )
    return np.asarray(values, dtype)


def make_workload(path: Path, model: tilewise.Model, arguments: argparse.Namespace) -> Workload:
    shapes = dict(arguments.shape)
    if unknown := shapes.keys() - {port.name for port in model.get_inputs()}:
        raise ComparisonError(f"--shape names no input of the model: {', '.join(unknown)}")
    generator = np.random.default_rng(0)
    feed = {}
    named_sizes = {}
    for port in model.get_inputs():
        shape = shapes.get(port.name) or input_shape(port, arguments.batch)
        feed[port.name] = random_input(generator, port.type, shape)
        for declared, size in zip(port.shape or [], shape, strict=False):
            if isinstance(declared, str):
                named_sizes[declared] = size
    return Workload(path, feed, named_sizes, arguments.threads)


def relative_error(ours: Arrays, theirs: Arrays) -> float:
    """The largest relative L2 error of any output; NaN if either has a NaN."""
    errors = []
    for actual, expected in zip(ours, theirs, strict=True):
        if actual.shape != expected.shape:
            raise ComparisonError(f"an output is {actual.shape}, and the peer's {expected.shape}")
        wide = expected.astype(np.float64)
        errors.append(np.linalg.norm(actual - wide) / (np.linalg.norm(wide) or 1))
    return float(np.max(errors))


def take_turn(run: Run) -> float:
    """The median seconds of a few runs, after one that wins back the caches."""
    time.sleep(PAUSE_SECONDS)
    run()
    times: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_in_turns(runs: dict[str, Run], rounds: int) -> dict[str, NDArray[np.float64]]:
    times = {name: np.empty(rounds) for name in runs}
    order = list(runs)
    for index in range(rounds):
        for name in order:
            times[name][index] = take_turn(runs[name])
        order.reverse()
    return times


def compare(path: Path, arguments: argparse.Namespace) -> list[Result]:
    model = tilewise.Model(
        path, device=arguments.device, threads=arguments.threads, winograd=arguments.winograd
    )
    workload = make_workload(path, model, arguments)
    runs: dict[str, Run] = {"tilewise": lambda: model.run(None, workload.feed)}
    runs |= {peer: PEERS[peer](workload) for peer in arguments.peers}
    times = time_in_turns(runs, arguments.rounds)

    results = []
    for peer in arguments.peers:
        low, median, high = np.percentile(times[peer] / times["tilewise"], [25, 50, 75])
        result = Result(
            model=path.stem,
            shapes={name: array.shape for name, array in workload.feed.items()},
            threads=workload.threads,
            peer=peer,
            tilewise_ms=float(np.median(times["tilewise"])) * 1e3,
            peer_ms=float(np.median(times[peer])) * 1e3,
            speedup=median,
            speedup_quartiles=(low, high),
            error=relative_error(runs["tilewise"](), runs[peer]()),
        )
        results.append(result)
    return results


def print_row(*cells: str) -> None:
    print("{:<22} {:>11}  {:<12} {:>9} {:>9} {:>12} {:>9}".format(*cells), flush=True)


def print_result(result: Result) -> None:
    print_row(
        result.model,
        f"{result.tilewise_ms:.2f}",
        result.peer,
        f"{result.peer_ms:.2f}",
        f"{result.speedup:.2f}",
        "{:.2f}-{:.2f}".format(*result.speedup_quartiles),
        f"{result.error:.1e}",
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def named_shape(text: str) -> tuple[str, list[int]]:
    name, sizes = text.rsplit("=", 1)
    return name, [positive(size) for size in sizes.split("x")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="an ONNX file")
    add("--batch", type=positive, help="the size of a dynamic first axis (default: 1)")
    add("--shape", type=named_shape, action="append", default=[], metavar="NAME=1x3x224x224")
    add("--threads", type=positive, default=1, help="for every runtime (default: 1)")
    add("--rounds", type=positive, default=15, help="turns for each runtime (default: 15)")
    add("--peers", nargs="+", choices=PEERS, default=["onnxruntime"])
    add("--device", default="cpu", help="Tilewise's device (default: cpu)")
    add("--no-winograd", dest="winograd", action="store_false")
    add("--tolerance", type=float, default=1e-4, help="of the relative L2 error (default: 1e-4)")
    add("--json", action="store_true", help="print JSON in place of the table")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if not arguments.json:
        print_row("Model", "Tilewise ms", "Peer", "Peer ms", "Speed-up", "Quartiles", "Error")
    results = []
    failures = []
    for path in arguments.models:
        try:
            compared = compare(path, arguments)
        except Exception as error:  # the exceptions of peers have no other base in common
            failures.append(f"{path}: {error}")
            continue
        for result in compared:
            results.append(asdict(result))
            if not arguments.json:
                print_result(result)
            if not result.error <= arguments.tolerance:
                failures.append(f"{path}: the outputs differ from {result.peer}'s")
    if arguments.json:
        print(json.dumps(results, indent=2))
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
