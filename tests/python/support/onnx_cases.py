"""The onnx package's own tests of a backend, but for those that download a model."""

import os
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import operator_survey as survey

CACHE = Path(__file__).resolve().parents[3] / "build" / "cache"
# Newer releases of the package have only the first.
STORED_KINDS = ("simple", "pytorch-converted", "pytorch-operator")
ELEMENT_TYPES = {helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in survey.TYPES}


@dataclass(frozen=True)
class Case:
    name: str
    model: bytes
    operators: frozenset
    data_sets: list
    """Pairs of lists: the inputs, and the outputs that they should give."""


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


def has_plain_ports(model):
    """Whether all inputs and outputs are tensors, of types that the library has."""
    ports = [*model.graph.input, *model.graph.output]
    return all(port.type.tensor_type.elem_type in ELEMENT_TYPES for port in ports)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def make_case(name, model, data_sets):
    operators = {f"{node.domain}{node.op_type}" for node in nodes_in(model.graph)}
    arrays = [[list(map(as_array, values)) for values in pair] for pair in data_sets]
    return Case(name, model.SerializeToString(), frozenset(operators), arrays)


def stored_tensors(folder, role):
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [onnx.load_tensor(folder / f"{role}_{index}.pb") for index in range(count)]


def stored_cases():
    root = Path(onnx.__file__).parent / "backend" / "test" / "data"
    for kind in STORED_KINDS:
        for path in sorted(root.glob(f"{kind}/*/model.onnx")):
            if has_plain_ports(model := onnx.load(path)):
                data_sets = [
                    (stored_tensors(folder, "input"), stored_tensors(folder, "output"))
                    for folder in sorted(path.parent.glob("test_data_set_*"))
                ]
                yield make_case(path.parent.name, model, data_sets)


def computed_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    return [make_case(t.name, t.model, t.data_sets) for t in tests if has_plain_ports(t.model)]


def all_cases():
    """The package takes ten seconds to compute its answers, so they are kept between runs."""
    path = CACHE / f"onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists() or path.stat().st_mtime < Path(__file__).stat().st_mtime:
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps([*computed_cases(), *stored_cases()]))
        partial.replace(path)
    return pickle.loads(path.read_bytes())


def cases_in_scope():
    """Those with no operator that the importer does not know."""
    return [case for case in all_cases() if case.operators <= survey.known_operators()]
