"""Writes the files that the fuzzers start from, to FOLDER/npy and FOLDER/onnx.

The models are a sample of each operator, and those of the Python tests. The tests run against a
stand-in for the library, which keeps the first model of each and then skips the rest of it.
"""

import contextlib
import hashlib
import io
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
TESTS = (
    "test_onnx_*.py",
    "test_*quantization*.py",
    "test_quantized_models.py",
    "test_microsoft_*.py",
    "test_group_query_attention.py",
)
LARGEST_SEED = 16_000
# Not int64, whose values are mostly shapes and axes.
BROADCAST_TYPES = (
    TensorProto.FLOAT,
    TensorProto.FLOAT16,
    TensorProto.INT8,
    TensorProto.UINT8,
    TensorProto.INT32,
)


def prepared(contents: bytes, feed: dict[str, Any]) -> bytes:
    """With the shapes that were fed, and with raw data, which the mutator can resize."""
    model = onnx.load_from_string(contents)
    for port in model.graph.input:
        sizes = np.shape(feed.get(port.name))
        for dimension, size in zip(port.type.tensor_type.shape.dim, sizes, strict=False):
            dimension.dim_value = size
    for tensor in model.graph.initializer:
        if not tensor.raw_data and not tensor.external_data:
            with contextlib.suppress(ValueError, TypeError):
                tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    return bytes(model.SerializeToString())


def with_broadcast_constants(contents: bytes, inputs_too: bool) -> bytes:
    """Such a tensor may grow to any size with no data, by a change to an attribute alone."""
    model = onnx.load_from_string(contents)
    graph = model.graph

    def broadcast(name: str, element_type: int, shape: list[int]) -> None:
        one = helper.make_tensor("", element_type, [1], [1])
        sizes = helper.make_node("Constant", [], [f"{name}:"])
        sizes.attribute.add(name="value_ints", type=onnx.AttributeProto.INTS, ints=shape)
        spread = helper.make_node("ConstantOfShape", sizes.output, [name], value=one)
        graph.node.extend([sizes, spread])

    for tensor in [*graph.initializer]:
        if tensor.dims and tensor.data_type in BROADCAST_TYPES:
            broadcast(tensor.name, tensor.data_type, [*tensor.dims])
            graph.initializer.remove(tensor)
    for port in [*graph.input] if inputs_too else []:
        declared = port.type.tensor_type
        if declared.elem_type in BROADCAST_TYPES:
            broadcast(port.name, declared.elem_type, [d.dim_value for d in declared.shape.dim])
            graph.input.remove(port)
    return bytes(model.SerializeToString())


def models_of_tests(library: mock.Mock) -> Iterator[bytes]:
    found: list[tuple[object, dict[str, Any]]] = []

    class Model:
        def __init__(self, contents: object, *_: object, **__: object) -> None:
            self.contents = contents
            found.append((contents, {}))

        def run(self, _: object, feed: dict[str, Any]) -> NoReturn:
            found[-1] = (self.contents, feed)
            pytest.skip()

    library.Model = Model
    folder = ROOT / "tests" / "python" / "onnx"
    files = [str(file) for pattern in TESTS for file in sorted(folder.glob(pattern))]
    files.remove(str(folder / "test_onnx_conformance.py"))  # whose models are the onnx package's
    with (
        mock.patch("command.Command.write", lambda _, name, data: Model(data).run(None, {})),
        contextlib.redirect_stdout(io.StringIO()) as report,
    ):
        status = pytest.main(["--tb=no", "--assert=plain", "-p", "no:cacheprovider", *files])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(report.getvalue())
    for contents, feed in found:
        if isinstance(contents, bytes):
            with contextlib.suppress(DecodeError):
                yield prepared(contents, feed)


def samples_of_operators() -> Iterator[bytes]:
    import operator_survey as survey
    from operator_samples import sample_graph

    schemas = onnx.defs.get_all_schemas()
    operators = sorted(s.name for s in schemas if not s.domain and s.since_version <= survey.OPSET)
    for operator, dtype in itertools.product(operators, ["float32", "float16", "int64", "uint8"]):
        graph = sample_graph(survey.schema_of(operator), dtype)
        if survey.is_valid(model := survey.model_of(graph, survey.opset_of(operator))):
            yield model


def arrays() -> Iterator[bytes]:
    types = ["?", "i1", "<u2", ">i4", ">f2", "<f4", ">f8"]
    for dtype, shape, major in itertools.product(types, [(), (0, 3), (2, 3, 2)], [1, 2, 3]):
        file = io.BytesIO()
        array = np.ones(shape, dtype, order="F" if major == 2 else "C")
        np.lib.format.write_array(file, array, (major, 0))
        yield file.getvalue()


def write(folder: Path, seeds: list[bytes]) -> None:
    folder.mkdir(parents=True)
    kept = {seed for seed in seeds if len(seed) <= LARGEST_SEED}
    for seed in kept:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    print(f"{len(kept)} seeds in {folder}")


def main() -> None:
    folder = Path(sys.argv[1])
    sys.path += [str(ROOT / "tests" / "python" / "support"), str(ROOT / "tools" / "operators")]
    library = sys.modules["tilewise"] = mock.Mock(Error=RuntimeError)
    write(folder / "npy", [*arrays()])
    models = [*models_of_tests(library), *samples_of_operators()]
    broadcasts = [with_broadcast_constants(m, i % 3 == 0) for i, m in enumerate(models)]
    write(folder / "onnx", models + broadcasts)


if __name__ == "__main__":
    main()
