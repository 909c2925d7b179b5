"""Traces the elementwise functions that users pass to `matmul` and `attention`.

The arrays that they use become further arguments of the compiled function. A trace is reused only
if its guard proves that tracing again would give the same ops.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilecore import _hooks
from tilecore._language import ir
from tilecore._language.array_kinds import SymbolicInteger, is_array
from tilecore._language.array_proxy import ArrayProxy, ArrayWrapper
from tilecore._language.elementwise import clip
from tilecore._language.guards import Guard, Reusability, TraceCache, append_unique
from tilecore._language.ir import Block, Trace
from tilecore._language.tiles import ARRAY_FUNCTIONS, Tile, convert_to_type, to_number, where
from tilecore._language.types import (
    INDEX,
    STORAGE_DTYPES,
    DType,
    f32,
    f64,
    get_dtype_name,
    i1,
    i32,
    i64,
    make_tensor_type,
)

_MAX_F32 = (2 - 2.0**-23) * 2.0**127


def get_captured_dtype(dtype_name: str) -> DType:
    dtype = STORAGE_DTYPES.get(dtype_name)
    if dtype is None:
        raise TypeError(f"a traced function cannot read an array of {dtype_name}")
    return dtype.storage_dtype


class RegionSignature(NamedTuple):
    """Describes the region that a function becomes. Argument `i` is named `%{name}_{i + 1}`."""

    name: str
    trace_class: type["RegionTrace"]
    parameters: tuple[DType, ...]
    result: DType
    terminator: str


class RegionTrace(Trace):
    """Traces a function into the scalar ops of a region."""

    def __init__(
        self, signature: RegionSignature, function: Callable[..., Any], captured: list[Any]
    ) -> None:
        super().__init__(function, f"{signature.name}_")
        self.signature = signature
        self.function = function
        self.captured = captured

    def trace(self) -> str:
        def build() -> str:
            with Block(self.signature.parameters) as block:
                returned = self.function(*block.arguments)
                if returned is None or isinstance(returned, tuple | list):
                    raise TypeError(
                        f"{self.signature.name} must return one value, not {returned!r}"
                    )
                ir.emit(self.signature.terminator, [self.convert_result(to_number(returned))])
            return block.format_operations()

        if self.has_frames:
            return self.run(build)
        with _hooks.import_torch_support().extend_dynamo():
            return self.run(build)

    def convert_result(self, result: Tile | float) -> Tile:
        return convert_to_type(result, self.signature.result)

    def add_array(self, array: Any) -> tuple[str, DType]:
        """Captures `array`, and returns its SSA name and its element type."""
        if not isinstance(array, SymbolicInteger) and not is_array(array):
            raise TypeError(
                f"{self.signature.name} uses {array!r}, which is neither a number nor an array"
            )
        index = append_unique(self.captured, array)
        return f"%captured{index}", get_captured_dtype(get_dtype_name(array.dtype))

    @staticmethod
    def restore_booleans(element: Tile, array: Any) -> Tile:
        return element.astype(i1) if get_dtype_name(array.dtype) == "bool" else element


class EpilogueTrace(RegionTrace):
    """An epilogue, in which an array represents its element at the current result index."""

    def capture(self, array: Any) -> Tile:
        name, dtype = self.add_array(array)
        return self.restore_booleans(self.blocks[0].create_value(dtype, name), array)


class ModifierTrace(RegionTrace):
    """A `score_mod` or a `mask_mod`, which indexes arrays."""

    def trace(self) -> str:
        if not self.has_frames:
            return super().trace()
        with ArrayWrapper() as wrapper:
            self.function = wrapper.wrap(self.function)
            return super().trace()

    def capture(self, array: Any) -> Tile:
        if isinstance(array, PartialIndex):
            return self.read(array.array, array.indices)
        return self.read(array.array if isinstance(array, ArrayProxy) else array, ())

    def convert_result(self, result: Tile | float) -> Tile:
        """Keeps a finite float64 score finite, as in a row masked with `finfo(float64).min`."""
        if isinstance(result, Tile) and (result.dtype, self.signature.result) == (f64, f32):
            result = where(abs(result) < math.inf, clip(result, -_MAX_F32, _MAX_F32), result)
        return super().convert_result(result)

    def read(self, array: Any, indices: Sequence[Any]) -> Tile:
        name, dtype = self.add_array(array)
        if len(indices) != _get_rank(array):
            raise IndexError(
                f"{self.signature.name} must index an array of shape {tuple(array.shape)} with "
                f"{len(array.shape)} indices, not {len(indices)}"
            )
        operands = [self.blocks[0].create_value(make_tensor_type(dtype, len(indices) or 1), name)]
        for index in indices or [0]:
            operands += ir.emit("arith.index_cast", [self._convert_index(index)], [INDEX])
        element = ir.emit("tensor.extract", operands, [dtype])[0]
        # The compiler's message for an index out of range takes the array's name from the location.
        if self.has_frames and (variable_name := _find_variable_name(array)):
            extract = self.blocks[-1].operations[-1]
            extract.location = (
                f"loc({ir.quote_string(variable_name)}{extract.location[len('loc') :]})"
            )
        return self.restore_booleans(element, array)

    def _convert_index(self, index: object) -> Tile:
        number = to_number(index)
        if isinstance(number, int):
            return convert_to_type(number, i32 if i32.can_hold(number) else i64)
        if not isinstance(number, Tile) or number.dtype.is_float:
            raise IndexError(
                f"{self.signature.name} must index arrays with integers, not {number!r}"
            )
        return convert_to_type(number, i64 if number.dtype == i64 else i32)


def _get_rank(array: Any) -> int:
    """Avoids reading a tensor's `shape`, which would make the trace depend on its sizes."""
    rank: int = array.ndim if hasattr(array, "ndim") else len(array.shape)
    return rank


def _find_variable_name(array: Any) -> str | None:
    """Returns the variable that references `array` in the innermost traced function, if any."""
    for frame in itertools.islice(ir.iterate_user_frames(), 1):
        used_globals = {name: frame.f_globals.get(name) for name in frame.f_code.co_names}
        for name, value in (used_globals | dict(frame.f_locals)).items():
            if (value.array if type(value) is ArrayProxy else value) is array:
                return name
    return None


def _trace_getitem(array: Any, key: Any, outer_indices: tuple[Any, ...] = ()) -> Any:
    trace = ir.get_trace()
    if not isinstance(trace, ModifierTrace):
        raise TypeError("only a score_mod or a mask_mod can index an array with a traced value")
    indices = (*outer_indices, *key) if isinstance(key, tuple) else (*outer_indices, key)
    return (
        PartialIndex(array, indices)
        if len(indices) < _get_rank(array)
        else trace.read(array, indices)
    )


class PartialIndex:
    """The intermediate result `array[i]` of `array[i][j]`."""

    def __init__(self, array: Any, indices: tuple[Any, ...]) -> None:
        self.array, self.indices = array, indices

    def __getitem__(self, key: Any) -> Any:
        return _trace_getitem(self.array, key, self.indices)


ARRAY_FUNCTIONS["getitem"] = _trace_getitem


# The ops of each trace, and the indices of its captured arrays in `Guard.tensors`.
_traces: TraceCache[tuple[str, list[int]]] = TraceCache()


def trace_function(
    signature: RegionSignature, function: Callable[..., Any] | None, captured: list[Any]
) -> str:
    """Returns the region's ops, and adds the arrays that they use to `captured`."""
    if function is None:
        return ""
    if not callable(function):
        raise TypeError(f"{signature.name} must be a function, not {function!r}")
    if _hooks.is_under_torch_compile():  # It traces this code, and adds its own guards.
        return signature.trace_class(signature, function, captured).trace()
    guards = []
    for includes_sizes in (False, True):
        guards.append(guard := Guard(function, {}, captured, includes_sizes))
        key = signature.name, len(captured), includes_sizes, guard.key
        if entry := _traces.entries.get(key):
            captured[:] = [guard.tensors[index] for index in entry[1]]
            return entry[0]
    text, reusability = guard.trace(signature.trace_class(signature, function, captured).trace)
    guard = guards[reusability == Reusability.EQUAL_SIZES]
    guarded_count = len(guard.tensors)
    indices = [append_unique(guard.tensors, array) for array in captured]
    if reusability != Reusability.NEVER and len(guard.tensors) == guarded_count:
        _traces.add((*key[:2], guard.includes_sizes, guard.key), (text, indices))
    return text
