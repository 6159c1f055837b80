"""Checks that includes point one way, as docs/architecture.md has it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"

FOUNDATION = {"core", "os", "ops", "backend", "winograd"}
MAY_INCLUDE = {
    "core": set(),
    "os": {"core"},
    "ops": {"core", "winograd"},
    "winograd": {"core"},
    "backend": FOUNDATION,
    "reference": FOUNDATION,
    "cpu": FOUNDATION,
    "opencl": FOUNDATION,
    "graph": FOUNDATION | {"reference"},
    "onnx": FOUNDATION | {"graph"},
    "runtime": FOUNDATION | {"reference", "cpu", "opencl", "graph", "onnx"},
    "c_api": {"core", "onnx"},
}


def faults() -> Iterator[str]:
    for file in sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.c*")]):
        own = file.relative_to(SOURCE).parts[0]
        for folder in re.findall(r'^#include "(\w+)/', file.read_text(encoding="utf-8"), re.M):
            if folder != own and folder not in MAY_INCLUDE[own]:
                yield f"{file.relative_to(SOURCE.parent)}: {own} may not include {folder}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
