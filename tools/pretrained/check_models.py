"""Holds Tilewise to ONNX Runtime on real pretrained models, which it takes from Hugging Face.

The exit status is 1 if a model fails, or if any element of an output is off by more than 1e-4 of
the output's largest. The times are only for reading: they decide nothing. The checks int8 and f16
fail if ResNet-50 gives a sample photo another label than ONNX Runtime's int8, or our own f32.
The checks smollm2 and whisper fail if any of 100 greedy tokens is not ONNX Runtime's.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import greedy_tokens
import reduced_precision
import tilewise
from export_resnet50 import DownloadError

Feed = dict[str, NDArray[Any]]

MODELS_FOLDER = Path(__file__).resolve().parents[2] / "build" / "pretrained"
TOLERANCE = 1e-4
ROUNDS = 15
TIMED_SHAPES = [(1, 16), (1, 128), (1, 384), (8, 48)]

# In BERT's vocabulary.
PADDING, START, END = 0, 101, 102
WORDS = (2000, 29000)


def sentences(batch: int, length: int) -> Feed:
    """The first fills its row. The others are shorter, and padded as a tokeniser pads them."""
    generator = np.random.default_rng([batch, length])
    tokens = generator.integers(*WORDS, size=(batch, length))
    lengths = [length, *generator.integers(2, length, size=batch - 1)]
    for row, used in zip(tokens, lengths, strict=True):
        row[0] = START
        row[used - 1] = END
        row[used:] = PADDING
    return {
        "input_ids": tokens,
        "attention_mask": (tokens != PADDING).astype(np.int64),
        "token_type_ids": np.zeros_like(tokens),
    }


def images(batch: int, height: int, width: int) -> Feed:
    generator = np.random.default_rng([batch, height, width])
    return {"image": generator.standard_normal((batch, 3, height, width), np.float32)}


@dataclass(frozen=True)
class Check:
    feed: Callable[..., Feed]
    shapes: list[tuple[int, ...]]


CHECKS = {
    "minilm": Check(sentences, [(1, 2), (1, 7), (3, 16), (8, 33), (2, 128), (1, 257), (2, 512)]),
    "resnet18": Check(images, [(1, 224, 224), (3, 224, 224)]),
    "vit": Check(images, [(1, 224, 224), (3, 224, 224)]),
    "detr": Check(images, [(1, 480, 640), (2, 257, 331)]),
}
LABEL_CHECKS = {
    "int8": reduced_precision.int8_passes,
    "f16": reduced_precision.f16_passes,
    "smollm2": greedy_tokens.smollm2_passes,
    "whisper": greedy_tokens.whisper_passes,
}
NAMES = [*CHECKS, *LABEL_CHECKS]


def open_onnxruntime(path: Path, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return np.inf
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def agrees(path: Path, check: Check, device: str) -> bool:
    model = tilewise.Model(path, device)
    peer = open_onnxruntime(path)
    verdicts = []
    for shape in check.shapes:
        feed = check.feed(*shape)
        outputs = zip(model.run(None, feed), peer.run(None, feed), strict=True)
        # NumPy's maximum keeps a NaN, which then fails the comparison.
        error = np.max([relative_error(*pair) for pair in outputs])
        verdicts.append(error <= TOLERANCE)
        verdict = "agrees" if verdicts[-1] else "DIFFERS"
        print(f"{path.stem:10}{shape!s:16} error {error:.1e}  {verdict}", flush=True)
    return all(verdicts)


def milliseconds(runtime: Any, feed: Feed) -> float:
    start = time.perf_counter()
    runtime.run(None, feed)
    return (time.perf_counter() - start) * 1e3


def planning_milliseconds(model: tilewise.Model, batch: int, length: int) -> float:
    """What a first run takes beyond a second, at lengths just above this one."""
    feeds = [sentences(batch, length + more) for more in range(1, 8)]
    return statistics.median(milliseconds(model, f) - milliseconds(model, f) for f in feeds)


def print_speed(path: Path, device: str) -> None:
    """The runtimes take turns, because the speed of a shared machine drifts."""
    model = tilewise.Model(path, device, threads=1)
    peer = open_onnxruntime(path, threads=1)
    print(f"\n{path.stem} on one thread: medians of {ROUNDS} rounds, in ms")
    print("batch  length  Tilewise  ONNX Runtime  speed-up  planning a new length")
    for batch, length in TIMED_SHAPES:
        feed = sentences(batch, length)
        rounds = [[milliseconds(each, feed) for each in (model, peer)] for _ in range(1 + ROUNDS)]
        ours, theirs = np.transpose(rounds[1:])
        print(
            f"{batch:5}{length:8}{np.median(ours):10.2f}{np.median(theirs):14.2f}"
            f"{np.median(theirs / ours):10.2f}{planning_milliseconds(model, batch, length):23.2f}"
        )
    print()


def outputs_pass(name: str, folder: Path, device: str) -> bool:
    path = folder / f"{name}.onnx"
    # In a process of its own, so that PyTorch's threads are gone when the timing starts.
    fetch = [sys.executable, str(Path(__file__).with_name("fetch_model.py")), name, str(path)]
    if not path.exists() and subprocess.run(fetch).returncode != 0:
        print(f"{name}: it could not be downloaded or exported", file=sys.stderr)
        return False
    agreed = agrees(path, CHECKS[name], device)
    if CHECKS[name].feed is sentences:
        print_speed(path, device)
    return agreed


def passes(name: str, folder: Path, device: str) -> bool:
    try:
        if name in LABEL_CHECKS:
            return LABEL_CHECKS[name](folder, device)
        return outputs_pass(name, folder, device)
    except (tilewise.Error, DownloadError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev test --pretrained", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--device", default="cpu", help="Tilewise's device (default: cpu)")
    parser.add_argument("--folder", type=Path, default=MODELS_FOLDER, help="keeps the models")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no model {', '.join(sorted(unknown))}: choose from {', '.join(NAMES)}")
    names = arguments.names or NAMES
    if failed := [name for name in names if not passes(name, arguments.folder, arguments.device)]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
