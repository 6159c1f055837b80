"""The type stubs that the package ships, against the signatures that nanobind writes."""

import ast
import re
from pathlib import Path

import tilewise
from tilewise import _core

PACKAGE = Path(tilewise.__file__).parent


def parameters(function):
    """How many go by position alone, the names of the rest, and how many have defaults."""
    arguments = function.args
    positional = [item for item in arguments.posonlyargs if item.arg != "self"]
    named = [item.arg for item in arguments.args if item.arg != "self"]
    return len(positional), named, len(arguments.defaults)


def in_stub(scope):
    members = {}
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            members[node.name] = in_stub(node)
        elif isinstance(node, ast.FunctionDef):
            is_property = "property" in map(ast.unparse, node.decorator_list)
            members[node.name] = "value" if is_property else parameters(node)
        elif isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            members[node.target.id] = "value"
    return members


def documented(function):
    # Its type of array is not Python.
    signature = re.sub(r"ndarray\[.*?\]", "ndarray", function.__doc__)
    return parameters(ast.parse(f"def {signature}: ...").body[0])


def in_extension(scope):
    members = {}
    for name, value in vars(scope).items():
        if hasattr(value, "__nb_signature__") and name != "__new__":
            members[name] = documented(value)
        elif not name.startswith("_"):
            members[name] = in_extension(value) if isinstance(value, type) else "value"
    return members


def test_the_stub_has_every_member_of_the_extension_with_its_parameters():
    assert in_stub(ast.parse((PACKAGE / "_core.pyi").read_text())) == in_extension(_core)


def test_the_package_is_marked_as_typed():
    assert (PACKAGE / "py.typed").is_file()
