"""Counts the instructions of Tilewise and its peers under QEMU. count.sh sets up and runs this."""

import argparse
import os
import re
import subprocess
from pathlib import Path

import onnx
from peer_models import write_layer, write_network

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
FOLDER = BUILD / "arm-counts"
DEBIAN = FOLDER / "debian"

# Size, input channels, output channels and kernel.
LAYERS = {"3x3": (28, 128, 128, 3), "1x1": (56, 256, 64, 1)}
# The precision and the CPU of each column.
COLUMNS = {
    "float32": ("f32", "neoverse-n1"),
    "float16": ("f16", "neoverse-n1"),
    "i8mm": ("int8", "max,pauth=off,sve=off,sme=off"),
    "SME2": ("f32", "max,pauth=off,sme-default-vector-length=64"),
}
PEERS = {".onnx": "ONNX Runtime", ".tflite": "LiteRT", ".mnn": "MNN"}


def emulate(cpu: str, root: Path, command: list[object]) -> subprocess.CompletedProcess[str]:
    qemu = BUILD / "sme-tools/bin/qemu-execve-aarch64"
    options = ["-L", root, "-cpu", cpu, "-plugin", FOLDER / "counter.so"]
    environment = os.environ | {
        "PYTHONHOME": str(DEBIAN / "usr"),
        "PYTHONPATH": str(FOLDER / "wheels"),
        "OMP_NUM_THREADS": "1",
    }
    words = [str(word) for word in (qemu, *options, *command)]
    return subprocess.run(words, env=environment, capture_output=True, text=True)


def millions(log: str) -> list[float]:
    return [int(count) / 1e6 for count in re.findall(r"instructions: (\d+)", log)]


def warm_run(cpu: str, root: Path, command: list[object], precision: str) -> str:
    """For a program that takes a number of runs and a precision: two runs, less one."""
    one, two = (emulate(cpu, root, [*command, runs, precision]) for runs in (1, 2))
    if two.returncode != 0:
        return two.stderr.splitlines()[0]
    return f"{millions(two.stderr)[0] - millions(one.stderr)[0]:.2f}"


def count_tilewise(column: str, network: Path) -> None:
    precision, cpu = COLUMNS[column]
    works: dict[str, tuple[object, ...]] = dict(LAYERS)
    if precision != "int8":
        works[network.stem] = (network,)
    for name, arguments in works.items():
        command = [BUILD / "arm/bench/tilewise_layer", *arguments]
        count = warm_run(cpu, Path("/usr/aarch64-linux-gnu"), command, precision)
        print(column, name, "Tilewise", count, sep="\t", flush=True)


def count_peers(column: str) -> None:
    precision, cpu = COLUMNS[column]
    for name, layer in LAYERS.items():
        count = warm_run(cpu, DEBIAN, [FOLDER / "acl_layer", *layer], precision)
        print(column, name, "Arm Compute Library", count, sep="\t", flush=True)

    files = sorted(FOLDER.glob(f"models/*/{precision}.*"))
    python = emulate(cpu, DEBIAN, [DEBIAN / "usr/bin/python3.13", HERE / "run_peer.py", *files])
    if python.returncode != 0:
        raise RuntimeError(python.stderr)
    errors = re.findall(r"error: (\S+)", python.stderr)
    for file, run, error in zip(files, millions(python.stderr)[1::2], errors, strict=True):
        peer = f"{PEERS[file.suffix]}, {file.name.split('.')[1].upper()}"
        print(column, file.parent.name, peer, f"{run:.2f}", f"error {error}", sep="\t", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="an ONNX file of mobilenet_v2")
    parser.add_argument("--only", choices=["tilewise", "peers"])
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    arguments = parser.parse_args()
    network = arguments.network
    if arguments.only != "tilewise":
        for name, layer in LAYERS.items():
            write_layer(FOLDER / "models" / name, *layer)
        write_network(FOLDER / "models" / network.stem, onnx.load(network), (1, 3, 224, 224))
    for column in arguments.columns:
        if arguments.only != "peers":
            count_tilewise(column, network)
        if arguments.only != "tilewise":
            count_peers(column)


if __name__ == "__main__":
    main()
