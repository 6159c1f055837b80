"""Times models at a new size on every call, beside ONNX Runtime, so that planning is included.

At each size, in a shuffled order, each side runs twice. The figures are medians over the sizes.
Then each side loads and runs a long LSTM in a process of its own.
"""

import argparse
import multiprocessing
import random
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import onnxruntime

import tilewise
from changing_models import MODELS, ChangingModel, normal
from compare import positive
from turns import wait_until_idle
from workload import Arrays, Feed, relative_error

OURS, THEIRS = "Tilewise", "ONNX Runtime"


def open_side(side: str, contents: bytes, threads: int) -> Any:
    if side == OURS:
        return tilewise.Model(contents, threads=threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(contents, options)


def timed_run(session: Any, feed: Feed) -> tuple[float, Arrays]:
    start = time.perf_counter()
    outputs = session.run(None, feed)
    return time.perf_counter() - start, outputs


def compare(model: ChangingModel, threads: int) -> str:
    contents = model.build()
    sessions = {side: open_side(side, contents, threads) for side in (OURS, THEIRS)}
    order = list(sessions)
    first_size, *sizes = random.Random(0).sample(model.sizes, len(model.sizes))
    for session in sessions.values():
        session.run(None, model.feed(first_size))

    times, speedups, overheads, errors = [], [], [], []
    for size in sizes:
        feed, new, again, outputs = model.feed(size), {}, {}, {}
        for side in order:
            if threads > 1:
                wait_until_idle()
            # A run at a known size wins back the caches, and wakes the threads.
            sessions[side].run(None, model.feed(first_size))
            new[side], outputs[side] = timed_run(sessions[side], feed)
            again[side], _ = timed_run(sessions[side], feed)
        order.reverse()
        times.append(new[OURS])
        speedups.append(new[THEIRS] / new[OURS])
        overheads.append(new[OURS] / again[OURS] - 1)
        errors.append(relative_error(outputs[OURS], outputs[THEIRS]))
    seconds, speedup, overhead = map(statistics.median, (times, speedups, overheads))
    return f"{1e3 * seconds:8.2f}  {speedup:8.2f}x  {overhead:14.1%}  {max(errors):7.0e}"


def peak_mebibytes() -> float:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def load_and_run(side: str, contents: bytes, steps: int, threads: int) -> tuple[float, float]:
    """The seconds from load to first result, and the MiB that it adds to the peak."""
    feed = {"x": normal(*MODELS["bilstm"].shape(steps))}
    before, start = peak_mebibytes(), time.perf_counter()
    open_side(side, contents, threads).run(None, feed)
    return time.perf_counter() - start, peak_mebibytes() - before


def compare_long_sequences(threads: int) -> None:
    contents = MODELS["bilstm"].build()
    print("\nbilstm, from load to first result")
    for steps in (10_000, 100_000):
        for side in (OURS, THEIRS):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, memory = pool.submit(load_and_run, side, contents, steps, threads).result()
            print(f"{steps:7} steps  {side:12}  {seconds:6.2f} s  {memory:6.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of: {', '.join(MODELS)}")
    parser.add_argument("--threads", type=positive, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - MODELS.keys():
        parser.error(f"there is no model {', '.join(unknown)}")
    print(f"{'':14}  {'ms':>8}  {'speed-up':>9}  {'cost of a size':>14}  {'error':>7}")
    for name in arguments.models or MODELS:
        print(f"{name:14}  {compare(MODELS[name], arguments.threads)}", flush=True)
    if not arguments.models:
        compare_long_sequences(arguments.threads)


if __name__ == "__main__":
    main()
