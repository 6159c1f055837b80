"""Times Tilewise beside other runtimes on ONNX files, and checks that their outputs agree.

On a shared machine the same run can vary by half. So the runtimes take turns, in many short rounds,
and the speed-up is the median of the rounds' ratios. The exit status is 1 if a model fails, or if
its outputs differ from ONNX Runtime's. Any other peer that fails on a model, or computes it
wrongly, is reported and left out of that model's results.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import numpy as np

import tilewise
from chart import draw_chart
from peers import PEERS, REFERENCE, how_to_install
from results import TEXT_HEADING, Result, markdown_table, mean_text, peers_in, text_row
from turns import time_in_turns
from workload import Arrays, Run, Workload, make_workload, relative_error

BUILD_FOLDER = Path(__file__).resolve().parents[1] / "build"
TOLERANCES = {"f32": 1e-4, "strict": 1e-4, "bf16": 5e-2, "f16": 2e-2}


def open_optional_peer(peer: str, workload: Workload, expected: Arrays, limit: float) -> Run | None:
    """None, after saying why, if the peer cannot compute the expected outputs."""
    try:
        run = PEERS[peer].open(workload)
        error = relative_error(run(), expected)
        if error <= max(limit, PEERS[peer].tolerance):
            return run
        reason = f"its outputs differ from {REFERENCE}'s by {error:.1e}"
    except Exception as failure:  # the exceptions of peers have no other base in common
        reason = str(failure)
    print(f"{workload.path}: {peer} is left out: {reason}", file=sys.stderr)
    return None


def compare(path: Path, arguments: argparse.Namespace) -> tuple[list[Result], float]:
    """The result beside each peer, and Tilewise's error against the reference."""
    model = tilewise.Model(
        path, arguments.device, arguments.threads, arguments.precision, arguments.winograd
    )
    workload = make_workload(path, model, dict(arguments.shape), arguments.batch, arguments.threads)
    reference = PEERS[REFERENCE].open(workload)
    expected = reference()
    peers: dict[str, Run] = {}
    for peer in arguments.peers:
        if peer == REFERENCE:
            peers[peer] = reference
        elif run := open_optional_peer(peer, workload, expected, arguments.tolerance):
            peers[peer] = run
    runs: dict[str, Run] = {"tilewise": lambda: model.run(None, workload.feed), **peers}
    times = time_in_turns(runs, arguments.rounds)
    ours = runs["tilewise"]()

    results = []
    for peer in peers:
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
            error=relative_error(ours, runs[peer]()),
        )
        results.append(result)
    return results, relative_error(ours, expected)


def export_networks(relatives: bool) -> list[Path]:
    folder = BUILD_FOLDER / ("relatives" if relatives else "networks")
    command = [sys.executable, str(Path(__file__).with_name("networks.py")), str(folder)]
    if subprocess.run(command + ["--relatives"] * relatives, stdout=sys.stderr).returncode:
        sys.exit("The networks were not exported. `./dev bench` installs what that needs.")
    return sorted(folder.glob("*.onnx"))


def installed_peers() -> list[str]:
    for message in filter(None, map(how_to_install, PEERS)):
        print(message, file=sys.stderr)
    return [peer for peer in PEERS if not how_to_install(peer)]


def print_summary(results: list[Result], arguments: argparse.Namespace) -> None:
    titles = {
        peer: f"{PEERS[peer].title} {metadata.version(PEERS[peer].packages[0])}"
        for peer in peers_in(results)
    }
    if arguments.json:
        print(json.dumps([asdict(result) for result in results], indent=2))
    elif arguments.markdown:
        print(f"{markdown_table(results)}\n\nPeers: {', '.join(titles.values())}.")
    else:
        for peer, title in titles.items():
            print(f"Geometric mean of the speed-ups over {title}: {mean_text(results, peer)}")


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
    add(
        "models",
        type=Path,
        nargs="*",
        metavar="MODEL",
        help="an ONNX file (default: those of networks.py, exported to build/networks)",
    )
    add("--relatives", action="store_true", help="with no MODEL: other networks of the same kinds")
    add("--batch", type=positive, help="the size of a dynamic first axis (default: 1)")
    add("--shape", type=named_shape, action="append", default=[], metavar="NAME=1x3x224x224")
    add("--threads", type=positive, default=1, help="for every runtime (default: 1)")
    add("--rounds", type=positive, default=15, help="turns for each runtime (default: 15)")
    add("--peers", nargs="+", choices=PEERS, help="default: onnxruntime; all if no MODEL is given")
    add("--device", default="cpu", help="Tilewise's device (default: cpu)")
    add("--no-winograd", dest="winograd", action="store_false")
    add("--precision", choices=TOLERANCES, default="f32", help="Tilewise's (default: f32)")
    add("--tolerance", type=float, help="relative L2 error (default: 1e-4; f16 2e-2; bf16 5e-2)")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups as a bar chart")
    add_format = parser.add_mutually_exclusive_group().add_argument
    add_format("--json", action="store_true", help="print JSON in place of the table")
    add_format("--markdown", action="store_true", help="print a Markdown table of the speed-ups")
    arguments = parser.parse_args()
    if missing := list(filter(None, map(how_to_install, arguments.peers or []))):
        parser.error("; ".join(missing))
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {arguments.chart.parent}")
    if arguments.tolerance is None:
        arguments.tolerance = TOLERANCES[arguments.precision]
    arguments.peers = arguments.peers or ([REFERENCE] if arguments.models else installed_peers())
    return arguments


def main() -> int:
    arguments = parse_arguments()
    paths = arguments.models or export_networks(arguments.relatives)
    prints_rows = not (arguments.json or arguments.markdown)
    if prints_rows:
        print(TEXT_HEADING, flush=True)
    results = []
    failures = []
    for path in paths:
        try:
            compared, error = compare(path, arguments)
        except Exception as failure:  # the exceptions of peers have no other base in common
            failures.append(f"{path}: {failure}")
            continue
        results += compared
        if prints_rows:
            for result in compared:
                print(text_row(result), flush=True)
        if not error <= arguments.tolerance:
            failures.append(f"{path}: the outputs differ from {REFERENCE}'s by {error:.1e}")
    print_summary(results, arguments)
    if arguments.chart and results:
        arguments.chart.write_text(draw_chart(results), encoding="utf-8")
    for message in failures:
        print(message, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
