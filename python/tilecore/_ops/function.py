"""`tilecore.load`: a function of an MLIR file, as a Python callable."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilecore import _hooks
from tilecore._language.schedule import Schedule, format_options
from tilecore._language.types import DType, to_dtype
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Job, Operation, Scalar
from tilecore._runtime.dispatch import compile, dispatch
from tilecore._runtime.program import Program, SourceFile, get_program


class Function(Operation):
    """An MLIR function that runs on a GPU, or on the simulator for host arrays.

    A call takes an array or a number for each argument, and the keywords `target` and `schedule`.
    It returns None, the only result, or a tuple of the results.
    """

    def __init__(self, mlir: str, source_file: SourceFile) -> None:
        self.mlir, self.source_file = mlir, source_file
        self.name = source_file.entry or Path(source_file.path).name
        self._manifests: dict[tuple[str, str], dict[str, Any]] = {}

    def __repr__(self) -> str:
        return f"<tilecore.Function {self.name}>"

    def __call__(
        self, *args: Any, target: str | None = None, schedule: Schedule | None = None
    ) -> Any:
        if _hooks.is_under_torch_compile():  # The call is a graph break.
            return sys.modules["torch"].compiler.disable(dispatch)(self, (schedule,), args, target)
        return dispatch(self, (schedule,), args, target)

    def compile(self, *args: Any, **keywords: Any) -> Program:
        """Returns the program that this call would run, without launching it."""
        return compile(self, *args, **keywords)

    def get_argument_names(self, options: Any, count: int) -> Sequence[str]:
        return [f"argument {index}" for index in range(count)]

    def _get_manifest(self, options: str, target: str) -> dict[str, Any]:
        """Returns the parts of the manifest that describe the arguments and the results."""
        if (options, target) not in self._manifests:
            program = get_program(self.mlir, options, target, self.source_file)
            manifest = json.loads(program.dispatch_manifest)
            self._manifests[options, target] = {x: manifest[x] for x in ("arguments", "results")}
        return self._manifests[options, target]

    def prepare(self, call: Call, options: tuple[Schedule | None]) -> Job:
        compiler_options = format_options(options[0])
        manifest = self._get_manifest(compiler_options, call.device.target)
        parameters = manifest["arguments"]
        if len(call.names) != len(parameters):
            raise TypeError(
                f"{self.name} takes {len(parameters)} arguments, but the call has {len(call.names)}"
            )
        arguments = [
            _read_array(call, index, parameter["contiguous_dim"])
            if parameter["shape"]
            else _read_scalar(call, index, to_dtype(parameter["type"]))
            for index, parameter in enumerate(parameters)
        ]
        # The replay of a call does not convert integers to floats.
        converts_integer = any(
            isinstance(x, Scalar) and x.dtype.is_float and isinstance(call.objects[index], int)
            for index, x in enumerate(arguments)
        )
        return Job(
            self.mlir,
            arguments,
            returns_tuple=len(manifest["results"]) > 1,
            options=compiler_options,
            is_reusable=not converts_integer,
            source_file=self.source_file,
        )


def _read_array(call: Call, index: int, contiguous_dim: int) -> Array:
    array = call.get_array(index)
    if not array.shape:
        return array.view([(1, 1)])
    # A copy is row-major. For another layout, the runtime's check reports a wrong stride.
    is_row_major = contiguous_dim == len(array.shape) - 1
    return call.ensure_addressable(array, -1) if is_row_major else array


def _read_scalar(call: Call, index: int, dtype: DType) -> Scalar:
    if index in call.arrays:
        raise TypeError(f"argument {index} must be a number of the type {dtype}, not an array")
    scalar = call.get_scalar(index)
    if scalar.dtype.is_float and not dtype.is_float:
        raise TypeError(f"argument {index} must be an integer, not {scalar.value}")
    if not dtype.is_float and not dtype.can_hold(scalar.value):
        raise ValueError(f"argument {index} is {scalar.value}, which does not fit {dtype.name}")
    return scalar._replace(dtype=dtype)


def load(path: str | os.PathLike[str], entry: str | None = None) -> Function:
    """Reads an MLIR file, as text or bytecode, and returns its function as a callable.

    The first call for each target compiles it.

    Args:
        entry: The name of the function, if the file has several.
    """
    if not isinstance(entry, str | None):
        raise TypeError(f"entry must be the name of a function, not {entry!r}")
    # The bytes of bytecode that are not UTF-8 become surrogates, which encoding restores.
    mlir = Path(path).read_bytes().decode(errors="surrogateescape")
    return Function(mlir, SourceFile(os.path.abspath(path), entry or ""))
