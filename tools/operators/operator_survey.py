"""Asks the built library which ONNX operators it has, for which types, and where they run."""

import functools
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from onnx import helper
from onnx.defs import OpSchema

import tilewise
from operator_samples import sample_graph

FLOATS = ("float16", "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
TYPES = (*FLOATS, *SIGNED, *UNSIGNED, "bool")

# Fixed, so that the answers are the same with onnx 1.22 and with every later release.
OPSET = 27
# The last opsets of the operators that ONNX has withdrawn.
WITHDRAWN = {"Scatter": 10, "Upsample": 9}

# Plain loops between two segments, which no plan shows.
ON_THE_HOST = {
    *("Bernoulli", "BitCast", "Det", "LinearAttention", "MaxRoiPool", "Multinomial"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Unique"),
}

TypesByOperator = dict[str, set[str]]


def opset_of(operator: str) -> int:
    return WITHDRAWN.get(operator, OPSET)


def schema_of(operator: str) -> OpSchema:
    return onnx.defs.get_schema(operator, opset_of(operator))


def model_of(graph: onnx.GraphProto, opset: int) -> bytes:
    """In the oldest format that has the opset, since ONNX Runtime may lack the newest."""
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    return bytes(model.SerializeToString())


def is_known(operator: str) -> bool:
    """The importer refuses any node without inputs and outputs, but says if it does not know it."""
    graph = helper.make_graph([helper.make_node(operator, [], [])], operator, [], [])
    try:
        tilewise.Model(model_of(graph, opset_of(operator)), threads=1)
    except tilewise.Error as error:
        return "unsupported operators" not in str(error)
    return True


@functools.cache
def known_operators() -> frozenset[str]:
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    return frozenset(filter(is_known, names))


def surveyed_operators() -> list[str]:
    """The known ones that are not newer than OPSET."""
    return sorted(name for name in known_operators() if onnx.defs.has(name, opset_of(name)))


def is_structural(operator: str) -> bool:
    """Whether it holds graphs or handles sequences, and so is no step of a plan."""
    schema = schema_of(operator)
    kinds = [attribute.type for attribute in schema.attributes.values()]
    handles_sequences = "Sequence" in operator and operator != "ReverseSequence"
    return OpSchema.AttrType.GRAPH in kinds or handles_sequences


def is_valid(model: bytes) -> bool:
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def loads(model: bytes) -> bool:
    """A model with fixed shapes is planned as it loads."""
    try:
        tilewise.Model(model, threads=1)
    except tilewise.Error:
        return False
    return True


@functools.cache
def accepted_samples(operator: str) -> dict[str, onnx.GraphProto]:
    """By type, those that both ONNX and the library allow."""
    accepted = {}
    for dtype in TYPES:
        graph = sample_graph(schema_of(operator), dtype)
        model = model_of(graph, opset_of(operator))
        if is_valid(model) and loads(model):
            accepted[dtype] = graph
    if not accepted:
        raise ValueError(f"{operator} loads with no type: mend its entry in operator_samples.py")
    return accepted


def planned_steps(model: bytes, device: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples.onnx")
        path.write_bytes(model)
        command = ["tilewise", "inspect", str(path), "--device", device, "--json"]
        report = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return list(json.loads(report)["plan"]["steps"])


def is_fallback(step: dict[str, Any], device: str) -> bool:
    is_elsewhere = not step["device"].startswith(device)
    return is_elsewhere or step["algorithm"] == "reference"


def types_with_kernels(operators: Iterable[str], device: str) -> TypesByOperator:
    """The types for which no step falls back: to the reference, or from OpenCL to the CPU."""
    types = {operator: set(accepted_samples(operator)) for operator in operators}
    # The samples stand side by side in a few models, to spare a process for each.
    graphs: dict[int, onnx.GraphProto] = defaultdict(onnx.GraphProto)
    for operator in types:
        for graph in accepted_samples(operator).values():
            graphs[opset_of(operator)].MergeFrom(graph)
    for opset, graph in graphs.items():
        for step in planned_steps(model_of(graph, opset), device):
            # A step with no name is a copy for another, which has one.
            if step["name"] and is_fallback(step, device):
                operator, dtype = step["name"].split("/")[:2]
                types[operator].discard(dtype)
    return types
