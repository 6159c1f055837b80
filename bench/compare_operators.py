"""Times every ONNX operator beside ONNX Runtime, a node at a time, and lists the slowest first.

A node of images is timed twice. `planar` is the node alone. In `channels-last`, our images lie as
they do between two convolutions, and ONNX Runtime's stay planar, which is its own layout. But where
an operator only moves data, the layout decides what the work is, so there both get the same model.
"""

import argparse
import re
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

import tilewise
from compare import positive
from compare_sizes import OURS, THEIRS, open_side
from operator_cases import FAMILIES, IMAGE, Tensors
from operator_samples import Fed, Sample, graph_of, plain_sample
from operator_survey import is_structural, model_of, surveyed_operators
from turns import wait_until_idle
from workload import Arrays, Feed, Run, relative_error

USUAL_TYPES = ("float32", "uint8", "int32", "int64", "bool")
# ONNX Runtime lacks the newest version of some operators, and ONNX has withdrawn two.
OPSETS = (21, 24, 27, 29, 9)
MOST_ROUNDS = 5
ENOUGH_SECONDS = 0.01
TO_LAST, FROM_LAST = (0, 2, 3, 1), (0, 3, 1, 2)
MOVERS = re.compile(
    "CenterCropPad|Concat|DepthToSpace|Expand|Flatten|Gather|MaxUnpool|Pad|Reshape|Scatter|Slice"
    "|SpaceToDepth|Split|Squeeze|Tile|Transpose|Unsqueeze"
)
RANDOM = re.compile("Random|Bernoulli|Multinomial")


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    speedup: float
    error: float

    def __str__(self) -> str:
        return f"{self.name:64} {1e3 * self.seconds:8.3f} {self.speedup:8.2f}x {self.error:7.0e}"


def cases(dtype: str) -> Iterator[tuple[str, str, Sample | None]]:
    """Where the sample is None, it is the plain one."""
    tensors = Tensors(dtype)
    plain = {name for name in surveyed_operators() if not is_structural(name)}
    for family in FAMILIES:
        for case in family(tensors):
            plain.discard(case[0])
            yield case
    yield from ((name, "", None) for name in sorted(plain))


def accepted_by_peer(
    operator: str, sample: Sample | None, dtype: str, threads: int
) -> tuple[onnx.GraphProto, int, Feed, Any] | None:
    """The graph, the first opset in which ONNX Runtime runs it, the feed and the session."""
    for opset in OPSETS:
        if not onnx.defs.has(operator, opset):
            continue
        schema = onnx.defs.get_schema(operator, opset)
        node = sample or plain_sample(schema, partial(Tensors(dtype).fed, *IMAGE))
        graph = graph_of(schema, node, operator)
        arrays = [each.array for each in node.inputs if isinstance(each, Fed)]
        feed = {port.name: array for port, array in zip(graph.input, arrays, strict=True)}
        try:
            session = open_side(THEIRS, model_of(graph, opset), threads)
            session.run(None, feed)
        except Exception:  # its errors have no common base
            continue
        return graph, opset, feed, session
    return None


def channels_last(graph: onnx.GraphProto, feed: Feed, outputs: Arrays) -> Feed:
    """Transposes the images into and out of the graph, which is free, and gives the new feed."""
    images = [port for port in graph.input if feed[port.name].ndim == 4]
    if graph.node[0].op_type == "GridSample":
        images.pop()
    feed = dict(feed)
    for port in images:
        name = port.name
        array = feed[f"{name}/last"] = np.ascontiguousarray(feed.pop(name).transpose(TO_LAST))
        element = port.type.tensor_type.elem_type
        port.CopyFrom(helper.make_tensor_value_info(f"{name}/last", element, array.shape))
        graph.node.insert(0, helper.make_node("Transpose", [port.name], [name], perm=FROM_LAST))
    for port, array in zip(graph.output, outputs, strict=True):
        if array.ndim == 4:
            name, port.name = port.name, f"{port.name}/last"
            graph.node.append(helper.make_node("Transpose", [name], [port.name], perm=TO_LAST))
    return feed


def best_of_two(run: Run, threads: int) -> float:
    """After a run that wins back the caches."""
    if threads > 1:
        wait_until_idle()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def compare(name: str, ours: Run, theirs: Run, error: float, threads: int) -> Timing:
    rounds: list[tuple[float, float]] = []
    while len(rounds) < MOST_ROUNDS and sum(map(sum, rounds)) < ENOUGH_SECONDS:
        rounds.append((best_of_two(ours, threads), best_of_two(theirs, threads)))
    seconds = statistics.median(our for our, _ in rounds)
    return Timing(name, seconds, statistics.median(their / our for our, their in rounds), error)


def time_case(
    name: str, operator: str, sample: Sample | None, dtype: str, threads: int
) -> Iterator[Timing]:
    accepted = accepted_by_peer(operator, sample, dtype, threads)
    if accepted is None:
        return
    graph, opset, feed, session = accepted
    theirs = partial(session.run, None, feed)
    expected = theirs()
    has_image = bool(feed) and next(iter(feed.values())).ndim == 4
    for layout in ("planar", "channels-last") if has_image else ("",):
        if layout == "channels-last":
            feed = channels_last(graph, feed, expected)
            expected = [each.transpose(TO_LAST) if each.ndim == 4 else each for each in expected]
            if MOVERS.match(operator):
                theirs = partial(open_side(THEIRS, model_of(graph, opset), threads).run, None, feed)
        ours = partial(open_side(OURS, model_of(graph, opset), threads).run, None, feed)
        error = 0 if RANDOM.match(operator) else relative_error(ours(), expected)
        yield compare(", ".join(filter(None, [name, layout])), ours, theirs, error, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the names, as 'Resize.*uint8'")
    parser.add_argument("--types", nargs="+", default=USUAL_TYPES)
    parser.add_argument("--threads", type=positive, default=1)
    parser.add_argument("--show", type=positive, default=40, help="how many rows to list")
    parser.add_argument("--above", type=float, default=0.1, help="leave out runs of fewer ms")
    arguments = parser.parse_args()

    timings: list[Timing] = []
    for dtype in arguments.types:
        for operator, label, sample in cases(dtype):
            name = ", ".join(filter(None, [operator, label, dtype]))
            if not re.search(arguments.pattern, name):
                continue
            try:
                timings += time_case(name, operator, sample, dtype, arguments.threads)
            except tilewise.Error as refusal:
                print(f"{name} is refused: {refusal}")
    if not timings:
        parser.error("ONNX Runtime runs no case that matches")

    long_ones = [each for each in timings if 1e3 * each.seconds > arguments.above]
    print(f"{'':64} {'ms':>8} {'speed-up':>9} {'error':>7}")
    print(*sorted(long_ones, key=lambda each: each.speedup)[: arguments.show], sep="\n")
    mean = statistics.geometric_mean(each.speedup for each in timings)
    slow = sum(each.speedup < 0.8 for each in long_ones)
    print(f"\n{len(timings)} cases, {mean:.2f}x in the geometric mean.")
    print(f"Of the {len(long_ones)} that take over {arguments.above} ms, {slow} are under 0.8x.")
    if unlike := [each for each in timings if not each.error <= 1e-4]:
        print("\nThese differ from ONNX Runtime:", *unlike, sep="\n")


if __name__ == "__main__":
    main()
