"""Makes this package the process's onnxruntime, both to `import` and to importlib.metadata."""

import importlib
import os
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from tilewise._core import Error
from tilewise.onnxruntime._environment import get_build_info, get_version_string

# Python would find these through the package's __path__ too, but would execute each a second time.
_MODULES = (
    "onnxruntime",
    "onnxruntime.capi",
    "onnxruntime.capi.onnxruntime_pybind11_state",
    "onnxruntime.transformers",
    "onnxruntime.transformers.io_binding_helper",
)


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        files = {
            "METADATA": "Metadata-Version: 2.1\nName: onnxruntime\n"
            f"Version: {get_version_string()}\nSummary: {get_build_info()}\n",
            "top_level.txt": "onnxruntime\n",
        }
        return files.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path


class _DistributionFinder:
    """Packages check that onnxruntime is installed, and some run pip if it is not."""

    def find_spec(self, *arguments: object, **keywords: object) -> None:
        """Everything on sys.meta_path is asked for modules too."""

    def find_distributions(
        self, context: metadata.DistributionFinder.Context | None = None
    ) -> Iterator[metadata.Distribution]:
        context = context or metadata.DistributionFinder.Context()
        if context.path == sys.path and (context.name or "onnxruntime").lower() == "onnxruntime":
            yield _Distribution()


def install() -> None:
    """From here on, `import onnxruntime` anywhere in this process gives this package.

    Raises `Error` if ONNX Runtime itself has been imported. A second call does nothing.
    """
    current = sys.modules.get("onnxruntime")
    if current is sys.modules["tilewise.onnxruntime"]:
        return
    if current is not None:
        raise Error(
            "onnxruntime is already imported, and the packages that have it would keep it:"
            " call tilewise.onnxruntime.install() before importing them"
        )
    sys.modules.update({name: importlib.import_module(f"tilewise.{name}") for name in _MODULES})
    sys.meta_path.insert(0, _DistributionFinder())
