"""One call of a compiled function, from the user's arguments to the launch."""

import array as typed_array
import functools
import itertools
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilecore import _native
from tilecore._language.schedule import Schedule
from tilecore._language.types import (
    MAX_SIZE,
    DType,
    f32,
    f64,
    get_dtype_name,
    i1,
    i32,
    i64,
    to_dtype,
    u8,
)
from tilecore._runtime.arrays import Array, DLPack, Library, NumPy, find_library, get_dense_strides
from tilecore._runtime.devices import Device, choose_device, forward_output, translate_errors
from tilecore._runtime.measurement import time_batch
from tilecore._runtime.program import Program, SourceFile, get_program


class Scalar(NamedTuple):
    name: str
    dtype: DType
    value: int | float
    argument_index: int
    wide_dtype: DType | None = None
    """The 64-bit type that it has in the caller's program, if `dtype` has fewer bits."""
    is_numpy_scalar: bool = False

    @property
    def bits(self) -> int:
        """The value's encoding in an operand."""
        if not self.dtype.is_float:
            return int(self.value)
        encoded = typed_array.array("d" if self.dtype == f64 else "f", [self.value]).tobytes()
        return int.from_bytes(encoded, "little", signed=self.dtype == f64)

    def to_operand(self) -> _native.Operand:
        return _native.Operand(self.dtype.manifest_name, self.bits, [], [])


class Job(NamedTuple):
    """An MLIR function, and the operands to call it with."""

    mlir: str
    arguments: Sequence[Array | Scalar]
    results: Sequence[Array] | None = None
    """None allocates new dense arrays."""
    returns_tuple: bool = False
    options: str = ""
    result_dtypes: Sequence[DType] = ()
    """The element types of the new arrays, as a manifest does not distinguish uint8 from int8."""
    is_reusable: bool = True
    """False if an equal request can give another job, so its launch cannot be replayed."""
    source_file: SourceFile | None = None


def add_alignment_assumption(options: str, arrays: Mapping[int, Array]) -> str:
    """Adds `aligned=` to `options` if all `arrays` are aligned, to omit the unaligned variants."""
    if not all(array.has_aligned_rows for array in arrays.values()):
        return options
    return f"aligned={','.join(map(str, arrays))} {options}".strip()


class Operation(ABC):
    """The implementation of a public function, which takes hashable options, arrays and numbers."""

    name: str

    @abstractmethod
    def get_argument_names(self, options: Any, count: int) -> Sequence[str]: ...

    @abstractmethod
    def prepare(self, call: "Call", options: Any) -> Job:
        """Validates the arguments of `call`, and returns the function to run."""

    def apply_choice(self, options: Any, choice: Mapping[str, Any]) -> Hashable:
        """Returns `options` with the candidate `choice`. By default, the last is a schedule."""
        return *options[:-1], (options[-1] or Schedule())._replace(**choice)

    def get_explicit_keywords(self, options: Any) -> Collection[str]:
        """Returns the tunable keywords that the call sets explicitly."""
        fields = options[-1]._asdict() if isinstance(options[-1], Schedule) else {}
        return [name for name, value in fields.items() if value is not None]

    def list_candidates(self, target: str) -> list[dict[str, Any]]:
        raise TypeError(f"{self.name} has no default candidates; pass candidates=")


class Request(NamedTuple):
    operation: Operation
    options: Any
    arguments: tuple[Any, ...]
    target: str | None


class Call:
    def __init__(self, request: Request, device: Device | None = None) -> None:
        """Without `device`, the call runs where its arrays are."""
        self.request = request
        self.objects = list(request.arguments)
        """The arguments, then the new arrays."""
        self.names = request.operation.get_argument_names(request.options, len(self.objects))
        self.originals: dict[int, tuple[Array, Array]] = {}
        """By index: an argument and the copy that replaces it."""
        self._read_arrays()
        self.device = device or choose_device(self.first.location, request.target)

    def _read_arrays(self) -> None:
        libraries = {
            i: library for i, value in enumerate(self.objects) if (library := find_library(value))
        }
        if not libraries:
            actual = (
                f"not {type(self.objects[0]).__name__}" if self.objects else "and there is none"
            )
            raise TypeError(
                f"{self.names[0] if self.names else 'an argument'} must be an array, {actual}"
            )
        # PyTorch cannot be told to wait for another library's stream, so its stream is used.
        stream_index = min(
            libraries, key=lambda index: isinstance(libraries[index], NumPy | DLPack)
        )
        self.stream = libraries[stream_index].get_stream(self.objects[stream_index])
        self.arrays = {i: self.read_array(i, library) for i, library in libraries.items()}
        self.stream_owner = self.arrays[stream_index]
        self.first = first = next(iter(self.arrays.values()))
        for array in self.arrays.values():
            if array.location != first.location:
                raise ValueError(
                    f"{array.name} is on {array.location}, but {first.name} is on {first.location}"
                )
            if any(size > MAX_SIZE for size in array.shape):
                raise ValueError(
                    f"{array.name} has the shape {array.shape}; sizes must be at most 2**30"
                )

    def read_array(self, index: int, library: Library) -> Array:
        array = library.read(self.names[index], self.objects[index], self.stream)
        return replace(array, index=index)

    def get_array(self, index: int) -> Array:
        if index not in self.arrays:
            raise TypeError(
                f"{self.names[index]} must be an array, not {type(self.objects[index]).__name__}"
            )
        return self.arrays[index]

    def get_scalar(self, index: int) -> Scalar:
        is_numpy_scalar = hasattr(self.objects[index], "dtype")
        return self.read_scalar(index)._replace(is_numpy_scalar=is_numpy_scalar)

    def get_scalar_bits(self, index: int) -> int:
        """Returns the value of an integer argument, or the f64 encoding of a float."""
        scalar = self.read_scalar(index)
        return (scalar._replace(dtype=f64) if scalar.dtype.is_float else scalar).bits

    def read_scalar(self, index: int) -> Scalar:
        name, number = self.names[index], self.objects[index]
        dtype_name = get_dtype_name(type(number))
        if dtype_name in ("bool", "bool_"):
            return Scalar(name, i1, bool(number), index)
        if isinstance(number, numbers.Integral):
            value = int(number)
            if not i64.can_hold(value):
                raise ValueError(f"{name} is {number}, which does not fit int64")
            wide_dtype = i64 if dtype_name in ("int", "int64", "uint64") else None
            return Scalar(name, i32 if i32.can_hold(value) else i64, value, index, wide_dtype)
        if isinstance(number, numbers.Real) or dtype_name == "bfloat16":
            return Scalar(
                name, f32, float(number), index, f64 if isinstance(number, float) else None
            )
        raise TypeError(f"{name} must be an array or a number, not {type(number).__name__}")

    def allocate(
        self, name: str, shape: Sequence[int], dtype: DType, prototype: Array | None = None
    ) -> Array:
        """Allocates an array with the library of `prototype`, by default of the first array."""
        prototype = prototype or self.first
        self.objects.append(prototype.library.get_allocator(prototype, shape, dtype)())
        array = prototype.library.read(name, self.objects[-1], self.stream)
        if array.location != prototype.location:
            raise ValueError(
                f"{prototype.name} is on {prototype.location}, but its library allocated "
                f"{name} on {array.location}"
            )
        return replace(array, index=len(self.objects) - 1)

    def describe_allocation(
        self, name: str, shape: Sequence[int], dtype: DType, index: int, prototype: Array | None
    ) -> Array:
        """Returns what `allocate` would for the object `index`, with no memory and address 0."""
        return replace(
            prototype or self.first,
            name=name,
            dtype_name=dtype.name,
            shape=tuple(shape),
            strides=get_dense_strides(shape),
            address=0,
            is_aligned=True,
            is_read_only=False,
            index=index,
        )

    def duplicate(self, array: Array, dtype: DType, shape: Sequence[int] | None = None) -> Array:
        """Returns a dense copy of all of `array.owner`, converted and broadcast."""
        library = array.library
        owner = library.duplicate(array, array.shape if shape is None else shape, dtype)
        return replace(library.read(array.name, owner, self.stream), index=array.index)

    def repack(
        self, array: Array, dtype: DType | None = None, shape: Sequence[int] | None = None
    ) -> Array:
        """Returns a dense copy that replaces an argument, and is copied back if it is written."""
        copy = self.duplicate(array, dtype or array.dtype, shape)
        self.originals[array.index] = array, copy
        return replace(copy, is_read_only=array.is_read_only)

    def separate_from(self, array: Array, written: Array) -> Array:
        """Returns the argument `array`, or a copy that replaces it if it overlaps `written`."""
        if array.has_contents and array.may_share_memory(written):
            self.arrays[array.index] = self.repack(array)
        return self.arrays[array.index]

    def ensure_addressable(self, array: Array, first_contiguous: int = 0) -> Array:
        """Repacks `array` unless it is contiguous in a dimension from `first_contiguous` on."""
        addressable = array.find_contiguous_dim(first_contiguous) is not None
        return array if addressable else self.repack(array)

    def prepare(self) -> "Launch":
        job = self.request.operation.prepare(self, self.request.options)
        program = get_program(job.mlir, job.options, self.device.target, job.source_file)
        return Launch(self, job, program)


@dataclass
class Launch:
    call: Call
    job: Job
    program: Program
    workspace: Array | None = None

    def bind(self) -> None:
        """Compiles the program, allocates the results and checks that the outputs are writable."""
        call, arguments = self.call, self.job.arguments
        self.signature = self.program.get_signature(call.device)
        self.operands: list[Array | Scalar] = list(arguments)
        if self.job.results is not None:
            self.results = list(self.job.results)
        else:
            inferred = self._run_check(self.signature.infer_results)
            dtypes = [to_dtype(name) for name, _ in inferred]
            self.results = [
                call.allocate(f"result {i}", shape, (self.job.result_dtypes or dtypes)[i])
                for i, (_, shape) in enumerate(inferred)
            ]
        self.operands += self.results
        pairs = zip(arguments, self.signature.written, strict=True)
        self.written = [
            a for a, written in pairs if written and isinstance(a, Array)
        ] + self.results
        for array in self.written:
            if array.is_read_only:
                raise ValueError(f"{array.name} is written, but it is read-only")

    def _check_copied_arguments(self) -> None:
        """Checks the originals of copied arguments for overlap, as the runtime sees only copies."""
        call = self.call
        written = [call.arrays[array.index] for array in self.written if array.index in call.arrays]
        for array, other in itertools.product(written, call.arrays.values()):
            is_copied = array.index in call.originals or other.index in call.originals
            if is_copied and array is not other and array.may_share_memory(other):
                raise ValueError(f"{array.name} is written, but overlaps {other.name}")
        for array in written:
            if array.index in call.originals and array.may_repeat_elements():
                raise ValueError(f"{array.name} is written, but its strides make elements overlap")

    def _run_check(self, check: Callable[[list[_native.Operand]], Any]) -> Any:
        """Calls `check` on the operands, and substitutes their names into its error message."""
        try:
            return check([operand.to_operand() for operand in self.operands])
        except _native.Error as error:
            operands = {
                "argument": self.job.arguments,
                "result": self.operands[len(self.job.arguments) :],
            }

            def get_operand_name(match: re.Match[str]) -> str:
                remaining = operands[match[1]][int(match[2]) :]
                return remaining[0].name if remaining else match[0]

            raise ValueError(
                re.sub(r"\b(argument|result) (\d+)", get_operand_name, str(error))
            ) from None

    def select_variants(self) -> list[int]:
        """Returns the indices of the variants that this launch runs. Requires `bind`."""
        processor = self.call.device.processor
        indices: list[int] = self._run_check(
            lambda operands: processor.select_variants(self.signature, operands)
        )
        return indices

    def _load_executable(self, operands: list[_native.Operand]) -> _native.Executable:
        """Returns the executable, with the variants that `operands` select loaded."""

        def load() -> _native.Executable:
            executable = self.program.load(self.call.device)
            executable.get_workspace_bytes(operands)
            return executable

        try:
            return load()
        except _native.Error as error:
            if not re.search("OUT_OF_MEMORY|OutOfMemory", str(error)):
                raise
        # The driver stores code in GPU memory, which the arrays' library may have cached.
        self.call.stream_owner.library.release_cached_memory()
        return load()

    def _allocate_workspace(self, size: int) -> _native.WorkspaceBuffer | None:
        """Uses the allocator that is ordered with the call's stream. None selects the runtime's."""
        call, prototype = self.call, self.call.stream_owner
        if size == 0 or call.device.is_simulator or not prototype.library.can_allocate(prototype):
            return None
        self.workspace = self.workspace or call.allocate("the workspace", (size,), u8, prototype)
        return _native.WorkspaceBuffer(self.workspace.address, size)

    def _load_checked(self) -> list[_native.Operand]:
        """Checks the operands and returns them, with the variants that they select loaded."""
        self._run_check(self.signature.check)
        self._check_copied_arguments()
        operands = [operand.to_operand() for operand in self.operands]
        self.executable = self._load_executable(operands)
        return operands

    def _create_launcher(self) -> Callable[[], None]:
        """Returns a function that launches the program once."""
        operands = self._load_checked()
        workspace = self._allocate_workspace(self.executable.get_workspace_bytes(operands))
        return functools.partial(self.executable.call, operands, self.call.stream or 0, workspace)

    def enqueue(self) -> None:
        with forward_output(self.call.device.processor), translate_errors(self.call.device):
            self._create_launcher()()
            if self.call.stream is None:
                self.call.device.processor.synchronize(0)

    def time(self) -> float:
        """Returns the mean GPU time in seconds of a batch of launches."""
        device = self.call.device
        with translate_errors(device):
            return time_batch(device.processor, self.call.stream or 0, self._create_launcher())

    def stage(self, without_contents: Sequence[int] = ()) -> _native.StagedOperands:
        """Copies host operands to the device, for `executable.call_staged`.

        The memory of the operands whose indices are in `without_contents` is not read.
        """
        operands = self._load_checked()
        return self.executable.stage(operands, without_contents)

    def finish(self) -> Any:
        """Copies written copies back to their arguments, and returns the call's result."""
        call = self.call
        for array in self.written:
            if array.index in call.originals:
                original, copy = call.originals[array.index]
                original.library.copy(original.owner, copy.owner)
            elif array.index in call.arrays:
                array.library.mark_written(array.owner)
        results = tuple(call.objects[array.index] for array in self.results)
        return results if self.job.returns_tuple else results[0] if results else None
