"""Checks that includes point one way, that only src/os/ has those of the system, and that
prefetches go through core/prefetch.h."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
SOURCE_FILES = sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.c*")])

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

SYSTEM_FOLDERS = (SOURCE / "os" / "system", SOURCE / "os" / "console")
# Those of our dependencies, of the compiler, and of standard C.
PORTABLE_HEADER = re.compile(
    r"(CL|fmt|hwy|nanobind|tilewise)/.*|(jerror|jpeglib|png|arm_\w+|cpuid|\w+intrin|std\w+)\.h"
)


def faults() -> Iterator[str]:
    for file in SOURCE_FILES:
        own = file.relative_to(SOURCE).parts[0]
        # That header depends on nothing, so even core may have it.
        text = file.read_text(encoding="utf-8").replace('"os/system.h"', "")
        for folder in re.findall(r'^#include "(\w+)/', text, re.M):
            if folder != own and folder not in MAY_INCLUDE[own]:
                yield f"{file.relative_to(SOURCE.parent)}: {own} may not include {folder}"


def system_headers() -> Iterator[str]:
    for folder in ("src", "include", "cli", "python"):
        for file in sorted((SOURCE.parent / folder).rglob("*")):
            if file.suffix not in (".cpp", ".h") or file.parent in SYSTEM_FOLDERS:
                continue
            for header in re.findall(
                r"^#include <(.*\.h)>", file.read_text(encoding="utf-8"), re.M
            ):
                if not PORTABLE_HEADER.fullmatch(header):
                    yield f"{file.relative_to(SOURCE.parent)}: only src/os/ may include {header}"


def bare_prefetches() -> Iterator[str]:
    bare = re.compile(r"__builtin_prefetch|_mm_prefetch|hwy::Prefetch")
    for file in SOURCE_FILES:
        if file != SOURCE / "core" / "prefetch.h" and bare.search(file.read_text(encoding="utf-8")):
            yield f"{file.relative_to(SOURCE.parent)}: use prefetch_line, which GCC does not drop"


if __name__ == "__main__":
    sys.exit("\n".join([*faults(), *system_headers(), *bare_prefetches()]) or 0)
