"""ONNX Runtime's exception classes, each of which is a `tilewise.Error` too."""

import re

from tilewise._core import Error


class Fail(Error):
    """The run was terminated, or memory ran out."""


class InvalidArgument(Error, ValueError):
    """It is a ValueError too, because ONNX Runtime raises that for a missing input."""


class NoSuchFile(Error):
    """There is no file at the model's path."""


class InvalidProtobuf(Error):
    """The file is damaged, or is not ONNX."""


class InvalidGraph(Error):
    """The file is ONNX, but the model in it is wrong."""


class NotImplemented(Error):
    """The model or an option needs something that Tilewise lacks."""


class EPFail(Error):
    """The GPU is missing, or its driver failed."""


class RuntimeException(Error):
    """Tilewise never raises it, but programs name it in their `except` clauses."""


_CLASS_BY_KIND: dict[str, type[Error]] = {
    "bad_input": InvalidArgument,
    "bad_model": InvalidGraph,
    "unsupported": NotImplemented,
    "device": EPFail,
}
_UNPARSABLE = re.compile(r"not an ONNX model|the ONNX model is (truncated|damaged)")


def make(exception: type[Error], kind: str, message: str) -> Error:
    error = exception(message)
    error.kind = kind
    return error


def invalid_argument(message: str) -> Error:
    return make(InvalidArgument, "bad_input", message)


def unsupported(feature: str, advice: str) -> Error:
    return make(NotImplemented, "unsupported", f"Tilewise does not support {feature}: {advice}")


def translated(error: Error) -> Error:
    """The same error, as the class that ONNX Runtime raises for it."""
    if error.kind == "bad_model" and _UNPARSABLE.search(str(error)):
        return make(InvalidProtobuf, error.kind, str(error))
    return make(_CLASS_BY_KIND.get(error.kind, Fail), error.kind, str(error))
