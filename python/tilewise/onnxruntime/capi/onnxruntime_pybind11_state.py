"""The names that programs import from ONNX Runtime's extension module."""

from tilewise.onnxruntime._errors import (
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from tilewise.onnxruntime._options import GraphOptimizationLevel, RunOptions, SessionOptions
from tilewise.onnxruntime._session import ModelMetadata, NodeArg

__all__ = [
    "EPFail",
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
]
