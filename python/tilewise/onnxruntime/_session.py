"""ONNX Runtime's InferenceSession, over a Model."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilewise._arrays import Array
from tilewise._core import Error
from tilewise._model import Model, Port
from tilewise.onnxruntime import _element_types, _errors, _providers
from tilewise.onnxruntime._binding import IOBinding
from tilewise.onnxruntime._options import RunOptions, SessionOptions
from tilewise.onnxruntime._providers import Choice, ProviderOptions, Providers
from tilewise.onnxruntime._value import OrtValue


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output, as the model declares it. The shape is empty if the rank is unknown."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _warn_of_unwritten_files(options: SessionOptions) -> None:
    if options.optimized_model_filepath or options._entries.get("ep.context_enable") == "1":
        warnings.warn("Tilewise writes no optimised model", stacklevel=3)
    if options.enable_profiling:
        warnings.warn("Tilewise writes no profile here: use `tilewise bench --trace`", stacklevel=3)


class InferenceSession:
    """A model on the first of `providers` that is available, or else on the CPU.

    Any number of threads may run it at once. Other keywords name optimisers and fallbacks of ONNX
    Runtime's, and have no effect.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        # Packages read these three private attributes of ONNX Runtime's, so they keep its names.
        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        self._sess_options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fsdecode(path_or_bytes)
        elif isinstance(path_or_bytes, bytes):
            self._model_bytes = path_or_bytes
        else:
            raise TypeError(f"a model must be a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(self._sess_options, SessionOptions):
            kind = type(sess_options)
            raise TypeError(
                "sess_options must be a tilewise.onnxruntime.SessionOptions,"
                f" not {kind.__module__}.{kind.__name__}"
            )
        _warn_of_unwritten_files(self._sess_options)
        self._load(self._choose(providers, provider_options))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """An input is an array, an `OrtValue`, or nested lists, which take the input's type."""
        return self._run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self._run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """A new thread runs the model, and calls `callback(outputs, user_data, error_message)`."""
        feed = dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, message = self._run(output_names, feed, run_options), ""
            except Error as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=run_and_report).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self._model.get_inputs())

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self._model.get_outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._describe(self._model.get_optional_inputs())

    def get_modelmeta(self) -> ModelMetadata:
        fields = self._model._model.description
        return ModelMetadata(
            producer_name=fields["producer_name"],
            graph_name=fields["graph_name"],
            domain=fields["domain"],
            description=fields["doc_string"],
            graph_description=fields["graph_doc_string"],
            version=fields["model_version"],
            custom_metadata_map=self._model.metadata,
        )

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The provider in use, and then the CPU's, which runs what a GPU has no kernel for."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {self._choice.provider: dict(self._choice.options), _providers.CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again, unless the provider and its options stay the same."""
        choice = self._choose(providers, provider_options)
        if choice != self._choice:
            self._load(choice)

    def disable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried again on another provider."""

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty because there is none."""
        return ""

    def _choose(self, providers: Providers | None, options: ProviderOptions | None) -> Choice:
        choice, reasons = _providers.choose(providers, options)
        needs_gpu = self._sess_options._entries.get("session.disable_cpu_ep_fallback") == "1"
        if needs_gpu and choice.provider == _providers.CPU:
            message = "; ".join([*reasons, "session.disable_cpu_ep_fallback forbids the CPU"])
            raise _errors.make(_errors.EPFail, "device", message)
        if reasons:
            warnings.warn("; ".join([*reasons, f"using {choice.provider}"]), stacklevel=3)
        return choice

    def _load(self, choice: Choice) -> None:
        path = self._model_path
        source = path if path is not None else self._model_bytes or b""
        threads = max(self._sess_options.intra_op_num_threads, 0)
        try:
            self._model = Model(source, choice.device, threads, choice.precision)
        except Error as error:
            if path is not None and not Path(path).exists():
                raise _errors.make(_errors.NoSuchFile, error.kind, str(error)) from None
            raise _errors.translated(error) from None
        self._choice = choice
        inputs = [*self._model.get_inputs(), *self._model.get_optional_inputs()]
        self._input_types = {port.name: port.type for port in inputs}

    def _describe(self, ports: list[Port]) -> list[NodeArg]:
        fixed = self._sess_options._fixed_sizes

        def size_of(size: int | str | None) -> int | str | None:
            return fixed.get(size, size) if isinstance(size, str) else size

        return [NodeArg(port.name, port.type, [*map(size_of, port.shape or [])]) for port in ports]

    def _tensor(self, name: str, value: object) -> object:
        if isinstance(value, OrtValue):
            return value._tensor
        if not isinstance(value, list | tuple):
            return value
        # The model refuses an unknown name, and lists the known ones.
        dtype = _element_types.numpy_type(self._input_types.get(name, "tensor(double)"))
        try:
            return np.array(value, dtype)
        except (OverflowError, TypeError, ValueError) as error:
            message = f'input "{name}" cannot become an array of {dtype}: {error}'
            raise _errors.invalid_argument(message) from None

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        run_options: RunOptions | None,
        out: Mapping[str, Any] | None = None,
        stays_on_device: bool = False,
    ) -> list[Any]:
        if isinstance(feed, Mapping):
            given = (item for item in feed.items() if item[1] is not None)
            feed = {name: self._tensor(name, value) for name, value in given}
        run = self._model.run_on_device if stays_on_device else self._model.run
        try:
            return run(names, feed, out=out, cancel=run_options._cancel if run_options else None)
        except Error as error:
            raise _errors.translated(error) from None
