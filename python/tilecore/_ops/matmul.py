"""`tilecore.matmul`: describes the operands to the compiler as one `linalg.contract`."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from tilecore._language.regions import EpilogueTrace, RegionSignature, trace_function
from tilecore._language.schedule import Schedule, format_options
from tilecore._language.tiles import Tile
from tilecore._language.types import (
    FP8_DTYPES,
    MAX_RANK,
    MAX_SIZE,
    STORAGE_DTYPES,
    DType,
    bf16,
    e8m0,
    f16,
    f32,
    i1,
    i8,
    i32,
    to_dtype,
)
from tilecore._language.types import tf32 as tf32_dtype
from tilecore._ops.tensors import (
    MAX_CACHED_FUNCTIONS,
    Parameter,
    Tensor,
    TensorFunction,
    create_matmul_job,
    describe_array,
)
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Job, Operation
from tilecore._runtime.devices import TARGETS
from tilecore._runtime.dispatch import dispatch

ArrayT = TypeVar("ArrayT")
# The stride of an operand along each of the loops that it has.
Strides = dict[str, int]

EPILOGUE = RegionSignature("epilogue", EpilogueTrace, (f32,), f32, "linalg.yield")
_FP8 = tuple(dtype.name for dtype in FP8_DTYPES)


class Options(NamedTuple):
    epilogue: str
    out_dtype: Any
    tf32: bool
    fast_accumulation: bool
    schedule: Schedule | None


def matmul(
    a: ArrayT,
    b: Any,
    *,
    out: ArrayT | None = None,
    out_dtype: object = None,
    epilogue: Callable[[Tile], Any] | None = None,
    tf32: bool = False,
    fast_accumulation: bool = False,
    target: str | None = None,
    schedule: Schedule | None = None,
) -> ArrayT:
    """`a @ b`, with NumPy's rules for shapes. Floats accumulate in float32, and int8 in int32.

    The operands are float16, bfloat16, fp8, int8 or, with `tf32`, float32. Arrays on a GPU run
    there, on the current stream; host arrays run on the simulator.

    Args:
        out: The array to write the result to. It must not overlap `a` or `b`.
        out_dtype: The result's type; by default that of `out`, or else of `a`. fp8 gives bfloat16,
            and int8 gives int32, or float32 with an epilogue.
        epilogue: An elementwise function of the float32 accumulator, fused into the kernel. Arrays
            that it uses are broadcast to the result's shape.
        tf32: Accepts float32, and rounds it to 10 bits of fraction.
        fast_accumulation: Lets Hopper accumulate fp8 without promotion, in about 14 bits.
        target: Such as "sm_90a"; by default the arrays' GPU, or "sm_100a" on the simulator.
        schedule: Overrides the compiler's choices.
    """
    body = ""
    arguments: tuple[Any, ...] = a, b, out
    if epilogue is not None:
        captured: list[Any] = []
        body = trace_function(EPILOGUE, epilogue, captured)
        arguments = (*arguments, *captured)
    result: ArrayT = dispatch(
        MATMUL, (body, out_dtype, tf32, fast_accumulation, schedule), arguments, target
    )
    return result


def infer_shape(a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
    """Returns the shape of `a @ b`. The sizes may be PyTorch's symbolic integers."""
    for name, shape in (("a", a), ("b", b)):
        if not shape:
            raise ValueError(f"{name} must have at least one dimension")

    def describe_shapes() -> str:
        return f"a has the shape {tuple(a)} and b has {tuple(b)}"

    if a[-1] != b[-2:][0]:
        raise ValueError(
            f"{describe_shapes()}, but their K extents, {a[-1]} and {b[-2:][0]}, differ"
        )
    batch = []
    for x, y in itertools.zip_longest(a[:-2][::-1], b[:-2][::-1], fillvalue=1):
        if x != 1 and y != 1 and x != y:
            raise ValueError(f"{describe_shapes()}, whose batch dimensions do not broadcast")
        batch.append(y if x == 1 else x)
    return (*batch[::-1], *a[-2:-1], *b[1:][-1:])


class LoopNest:
    """The loops of a matmul: the batch dimensions, "m", "n" and "k"."""

    def __init__(self, a: Sequence[int], b: Sequence[int]) -> None:
        self.shape = infer_shape(a, b)
        self.a_loops, self.b_loops = ["m", "k"][-len(a) :], ["k", "n"][: len(b)]
        matrix = [loop for loop in self.a_loops + self.b_loops if loop != "k"]
        self.batch = [f"b{dim}" for dim in range(len(self.shape) - len(matrix))]
        self.result_loops = self.batch + matrix
        self.sizes = {"m": 1, "n": 1, "k": a[-1]}
        self.sizes.update(zip(self.result_loops, self.shape, strict=True))
        self.operands: list[tuple[Array, Strides]] = []

    def find_strides(self, array: Array, loops: Sequence[str]) -> Strides:
        """Returns the stride of `array` along the trailing `loops`, except broadcast ones."""
        dims = zip(loops[::-1], array.shape[::-1], array.strides[::-1], strict=False)
        return {
            loop: stride
            for loop, size, stride in reversed(list(dims))
            if size == self.sizes[loop] and (size != 1 or loop not in self.batch)
        }

    def add_missing_loops(
        self, array: Array, loops: Sequence[str], required_loops: str
    ) -> tuple[Array, Strides]:
        """Returns `array` and its strides, with stride 0 for the matrix dimension that a vector
        lacks.
        """
        missing = {loop: 0 for loop in required_loops if loop not in loops}
        return array, {**missing, **self.find_strides(array, self.batch + list(loops))}

    def broadcast_to_result(self, call: Call, argument: Array) -> tuple[Array, Strides]:
        """Returns an array that broadcasts to the result, and its strides by loop."""
        array = argument.view_captured()
        if math.prod(argument.shape) == 1:
            return array if array.is_aligned else call.repack(argument, array.dtype), {}
        if array.find_contiguous_dim() is None:
            array = call.repack(argument, array.dtype)
        return array, self.find_strides(array, self.result_loops)

    def drop_broadcast_loops(self) -> None:
        """Removes a batch loop from A or B if its stride is 0 and the other operand has it."""
        (_, a), (_, b) = self.operands[:2]
        for loop in self.batch:
            for operand, other in ((b, a), (a, b)):
                if operand.get(loop) == 0 and loop in other:
                    del operand[loop]

    def merge_loops(self) -> list[str]:
        """Merges the loops that are contiguous in every operand, and returns the others."""
        loops = ["m"]
        for outer in reversed([loop for loop in self.batch if self.sizes[loop] != 1]):
            inner, size = loops[0], self.sizes[loops[0]]
            if size * self.sizes[outer] > MAX_SIZE or not all(
                (outer in s) == (inner in s)
                and (outer not in s or size == 1 or s[outer] == s[inner] * size)
                for _, s in self.operands
            ):
                loops.insert(0, outer)
                continue
            self.sizes[inner] *= self.sizes[outer]
            for _, strides in self.operands:
                if outer in strides:
                    stride = strides.pop(outer)
                    strides[inner] = stride if size == 1 else strides[inner]
        if len(loops) + 1 > MAX_RANK:
            raise ValueError(
                f"a and b have more than {MAX_RANK - 2} batch dimensions that cannot be merged"
            )
        return [*loops, "n", "k"]

    def to_tensor_layout(
        self, array: Array, strides: Strides, loops: Sequence[str]
    ) -> tuple[Array, list[str]]:
        """Returns a view of `array` with a contiguous last dimension, and its loops or indices."""
        if not strides:
            return array.reshape((1,)), ["0"]
        order = [loop for loop in loops if loop in strides]
        contiguous = array.view([(self.sizes[x], strides[x]) for x in order]).find_contiguous_dim()
        if contiguous is None:  # A batch of 1 x 1 matrices, whose own strides do not matter.
            contiguous = max(dim for dim, loop in enumerate(order) if self.sizes[loop] == 1)
        order.append(order.pop(contiguous))
        return array.view([(self.sizes[loop], strides[loop]) for loop in order]), order


def describe_captured(captured: Sequence[tuple[Array, list[str]]]) -> list[Parameter]:
    return [describe_array(f"input{index}", *pair) for index, pair in enumerate(captured)]


def emit_epilogue(function: TensorFunction, text: str, accumulator: Tensor) -> Tensor:
    """`text` is the traced epilogue, whose arrays `describe_captured` has named."""
    if not text:
        return accumulator
    inputs = {"%epilogue_1": function.emit_cast(accumulator, f32)}
    for index, name in enumerate(x for x in function.parameters if x.startswith("input")):
        inputs[f"%captured{index}"] = function.get_tensor(name)
    return function.emit_traced_map(text, inputs)


@functools.lru_cache(MAX_CACHED_FUNCTIONS)
def _create_function(
    parameters: tuple[Parameter, ...],
    loops: tuple[str, ...],
    epilogue: str,
    out_dtype: DType,
    out_loops: tuple[str, ...],
) -> str:
    with TensorFunction("matmul", parameters) as function:
        a, b = function.get_tensor("a"), function.get_tensor("b")
        if a.dtype == f32:
            a, b = function.emit_cast(a, tf32_dtype), function.emit_cast(b, tf32_dtype)
        empty = function.emit_empty(f32 if a.dtype.is_float else i32, out_loops)
        result = emit_epilogue(function, epilogue, function.emit_contract(a, b, loops, empty))
        return function.finish([function.emit_cast(result, out_dtype).value])


def choose_result_dtype(a: str, b: str, options: Options) -> DType:
    """Validates the operands' dtype names `a` and `b`, and returns the default result type."""
    if a == f32.name and not options.tf32:
        raise TypeError("a holds float32, which tensor cores round; pass tf32=True to allow that")
    if a not in (f16.name, bf16.name, *_FP8, i8.name, f32.name):
        raise TypeError(f"a must hold float16, bfloat16, fp8, int8 or float32, not {a}")
    if b != a and not (a in _FP8 and b in _FP8):
        raise TypeError(f"b must hold {a}, as a does, not {b}")
    if a == i8.name:
        return f32 if options.epilogue else i32
    return bf16 if a in _FP8 else STORAGE_DTYPES[a]


def to_result_dtype(dtype: object, name: str = "out_dtype") -> DType:
    result = to_dtype(dtype, name)
    if (
        result.name not in STORAGE_DTYPES
        or result in (e8m0, i1)
        or result.is_unsigned
        or result.bits == 64
    ):
        raise TypeError(f"{name} cannot be {result.name}")
    return result


class MatmulBase(Operation):
    """The base of both matmuls. Their options end with `fast_accumulation` and the schedule."""

    names: ClassVar[list[str]] = ["a", "b", "out"]
    """The arguments before the arrays of the epilogue."""

    def get_argument_names(self, options: Sequence[Any], count: int) -> list[str]:
        captured = range(count - len(self.names))
        return [*self.names, *(f"array {i} of the epilogue" for i in captured)]

    @staticmethod
    def get_out(
        call: Call, nest: LoopNest, out_dtype: object, default_dtype: DType
    ) -> tuple[Array, Strides]:
        dtype = None if out_dtype is None else to_result_dtype(out_dtype)
        if call.objects[2] is None:
            out = call.allocate("the result", nest.shape, dtype or default_dtype)
        else:
            out = call.get_array(2)
        if out.shape != nest.shape:
            raise ValueError(f"out must have the shape {nest.shape}, not {out.shape}")
        if dtype not in (None, to_result_dtype(out.dtype, "the type of out")):
            raise TypeError(f"out holds {out.dtype_name}, but out_dtype is {dtype!r}")
        matrix = nest.result_loops[len(nest.batch) :]
        return nest.add_missing_loops(
            call.ensure_addressable(out, -len(matrix)) if matrix else out, matrix, "mn"
        )

    def get_captured(self, call: Call, nest: LoopNest) -> list[tuple[Array, Strides]]:
        arrays = [call.get_array(index) for index in range(len(self.names), len(call.names))]
        if call.objects[2] is not None:
            arrays = [call.separate_from(array, call.get_array(2)) for array in arrays]
        for array in arrays:
            sizes = itertools.zip_longest(array.shape[::-1], nest.shape[::-1])
            if any(
                size not in (1, None, result_size) or result_size is None
                for size, result_size in sizes
            ):
                raise ValueError(
                    f"the epilogue uses an array of shape {array.shape}, "
                    f"which does not broadcast to the result's {nest.shape}"
                )
        return [nest.broadcast_to_result(call, array) for array in arrays]

    @staticmethod
    def format_compiler_options(options: Sequence[Any]) -> str:
        return (format_options(options[-1]) + " fast-accumulation=true" * bool(options[-2])).strip()

    def list_candidates(self, target: str) -> list[dict[str, Any]]:
        target_info = TARGETS[target]
        tile_k = target_info.tiles[0][2]
        shapes = [(256, 128), (128, 256), (128, 192), (128, 128), (128, 64), (64, 128), (64, 64)]
        if target_info.max_cluster > 1:
            variants: list[dict[str, Any]] = [
                {"cluster": 1},
                {"cluster": 2},
                {"cluster": 2, "group": 8},
            ]
        else:
            variants = [{"stages": 2}, {"stages": 3}, {"warps": 8}]
        tiles = [(m, n, tile_k) for m, n in shapes] + [(m, n, 2 * tile_k) for m, n in shapes[3:]]
        unsplit = [{"tile": tile, **variant} for tile in tiles for variant in variants]
        if target_info.max_cluster > 1:
            ping_pong_tiles = [(m, n, tile_k) for m, n in [(128, 192), (128, 128), (64, 128)]]
            unsplit += [
                {"tile": tile, "replicas": 2, "cluster": cluster}
                for tile in ping_pong_tiles
                for cluster in (1, 2)
            ]
            unsplit += [
                {"tile": (128, n, tile_k), "cluster": cluster, "scheduler": "stream_k"}
                for n in (256, 128)
                for cluster in (1, 2)
            ]
        return unsplit + [{"split": split_count} for split_count in (1, 2, 4, 8)]


class Matmul(MatmulBase):
    name = "matmul"

    def prepare(self, call: Call, options: Sequence[Any]) -> Job:
        settings = Options(*options)
        a, b = call.get_array(0), call.get_array(1)
        default_dtype = choose_result_dtype(a.dtype_name, b.dtype_name, settings)
        nest = LoopNest(a.shape, b.shape)
        nest.operands = [
            nest.add_missing_loops(call.ensure_addressable(a, -2), nest.a_loops, "mk"),
            nest.add_missing_loops(call.ensure_addressable(b, -2), nest.b_loops, "kn"),
            self.get_out(call, nest, settings.out_dtype, default_dtype),
            *self.get_captured(call, nest),
        ]
        nest.drop_broadcast_loops()
        loops = nest.merge_loops()
        first, second, (out, out_loops), *captured = (
            nest.to_tensor_layout(array, strides, loops) for array, strides in nest.operands
        )
        parameters = (
            describe_array("a", *first),
            describe_array("b", *second),
            *describe_captured(captured),
        )
        mlir = _create_function(
            parameters, tuple(loops), settings.epilogue, out.dtype, tuple(out_loops)
        )
        arguments = [array for array, _ in (first, second, *captured)]
        return create_matmul_job(mlir, arguments, out, self.format_compiler_options(options))


MATMUL = Matmul()
