"""The options of a session and of a run. Most only tune ONNX Runtime, and are merely stored."""

import enum
import threading
from dataclasses import dataclass, field
from typing import NoReturn

from tilewise.onnxruntime import _errors


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _errors.invalid_argument(f'the options have no configuration entry "{key}"')
    return entries[key]


def _refuse_initializers() -> NoReturn:
    raise _errors.unsupported(
        "initialisers given in SessionOptions",
        "store them with the model, or feed those that get_overridable_initializers() lists",
    )


@dataclass(slots=True, eq=False)
class SessionOptions:
    """`intra_op_num_threads` is the number of threads, or 0 for all that the process may use."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _fixed_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key == "session.load_model_format" and value == "ORT":
            raise _errors.unsupported("the ORT format", "load the ONNX file that it was made from")
        if key == "session.model_external_initializers_file_folder_path":
            raise _errors.unsupported(key, "load the model by its path, beside its external data")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The session's inputs and outputs then report this size. Runs may still bring others."""
        self._fixed_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Has no effect: every run is planned for its actual sizes."""

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise _errors.unsupported(
            f'libraries of custom operators, such as "{path}"',
            "export the model with standard operators",
        )

    def add_initializer(self, name: str, value: object) -> NoReturn:
        _refuse_initializers()

    def add_external_initializers(self, names: object, values: object) -> NoReturn:
        _refuse_initializers()

    def add_external_initializers_from_files_in_memory(
        self, names: object, buffers: object, lengths: object
    ) -> NoReturn:
        _refuse_initializers()


@dataclass(slots=True, eq=False)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _cancel: threading.Event = field(default_factory=threading.Event, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is true, runs with these options stop between two steps, and raise `Fail`."""
        return self._cancel.is_set()

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._cancel.set()
        else:
            self._cancel.clear()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise _errors.unsupported("LoRA adapters", "feed the adapter's weights as inputs")
