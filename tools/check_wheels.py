"""Checks what an index, and a process that imports them, would mind in these wheels."""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

LICENSES = Path(__file__).resolve().parent.parent / "licenses"
MOST_BYTES = 8_000_000


def readelf(option: str, file: Path) -> str:
    return subprocess.check_output(["readelf", "--wide", option, file], text=True)


def faults(wheel: Path, unpacked: Path) -> Iterator[str]:
    if wheel.stat().st_size >= MOST_BYTES:
        yield f"it has {wheel.stat().st_size} bytes, and may have {MOST_BYTES}"

    (metadata,) = unpacked.glob("*.dist-info")
    needs = re.findall(r"^Requires-Dist: (\w+)", (metadata / "METADATA").read_text("utf-8"), re.M)
    if needs != ["numpy"]:
        yield f"it needs {needs}"
    for notice in LICENSES.iterdir():
        if not (metadata / "licenses" / "licenses" / notice.name).is_file():
            yield f"it lacks {notice.name}"

    (module,) = unpacked.glob("tilewise/_core*.so")
    exported = re.findall(
        r"(?:GLOBAL|WEAK|UNIQUE) +DEFAULT +\d+ (\S+)", readelf("--dyn-syms", module)
    )
    if exported != ["PyInit__core"]:
        yield f"the module exports {exported[:10]}"
    for binary in (module, unpacked / "tilewise" / "tilewise", *unpacked.glob("*.libs/*")):
        for folders in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", readelf("--dynamic", binary)):
            if any(not folder.startswith("$ORIGIN") for folder in folders.split(":")):
                yield f"{binary.name} looks for libraries in {folders}"


def main() -> int:
    found = []
    for wheel in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
            found += [f"{wheel.name}: {fault}" for fault in faults(wheel, Path(folder))]
    print("\n".join(found) or f"{len(sys.argv) - 1} wheels are fit for an index")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
