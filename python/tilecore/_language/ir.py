"""Collects the ops that a traced function performs, and prints them in MLIR's generic form."""

import contextlib
import enum
import functools
import itertools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any, ClassVar, NoReturn, TypeVar

from tilecore._hooks import is_under_torch_compile
from tilecore._language.array_kinds import SymbolicInteger
from tilecore._language.promotion import find_common_dtype
from tilecore._language.types import (
    DType,
    OpaqueType,
    TileType,
    Type,
    f32,
    f64,
    i1,
    to_dtype,
    to_integer,
)

T = TypeVar("T")
_INTERNAL_PATHS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__)
MAX_OPERATIONS = 100_000
# The bits of infinity and of a NaN, which MLIR parses only in hexadecimal.
_SPECIAL_BITS = {
    "f64": (0x7FF << 52, 0xFFF << 51),
    "f32": (0x7F800000, 0x7FC00000),
    "f16": (0x7C00, 0x7E00),
    "bf16": (0x7F80, 0x7FC0),
}


class Origin(enum.IntEnum):
    """What a scalar is computed from. All but `ARRAY` mean that Python would hold a number."""

    ARRAY = 0
    """An array element, a NumPy scalar or the result of `astype`, whose type is fixed."""
    LITERAL = 1
    ARGUMENT = 2
    """A scalar argument or a size."""
    COUNTER = 3
    CARRIED = 4
    """A Python number that a run-time loop or branch assigns."""


class Value:
    """An SSA value, which the kernel computes at run time."""

    classes: ClassVar[dict[type, type["Value"]]] = {}
    """The subclass of `Value` for each class of type."""
    is_merged = False
    """Whether a loop or a branch selects it at run time from other values."""
    max_value: int | None = None
    """An upper bound of an integer, if one is known."""
    constant: float | None = None
    """The value of a scalar constant."""
    origin = Origin.ARRAY
    has_python_type = False
    """Whether Python would always hold the `bool`, `int` or `float` that matches `type`."""

    def __init__(self, name: str, type: Type, block: "Block") -> None:
        self.name = name
        self.type = type
        self.block = block
        self.is_used = False
        self.is_overwritten = False
        """Whether an in-place operation has replaced it with a new value."""

    def __repr__(self) -> str:
        return f"<run-time {self.type}>"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no truth value while it is traced; use &, | and ~, tilecore's "
            "where, minimum and maximum, or an if statement in a @tilecore.kernel"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(f"{self!r} is not a Python number; use tilecore's functions on it")

    def __index__(self) -> NoReturn:
        raise TypeError(f"{self!r} is not a constant; constants are keyword-only parameters")


Operand = Value | int | float


class Operation:
    def __init__(
        self,
        name: str,
        operands: Sequence[Value],
        results: Sequence[Value],
        attributes: Mapping[str, str | None],
        regions: Sequence["Block | None"],
        location: str,
    ) -> None:
        self.name, self.operands, self.results = name, operands, results
        self.attributes, self.regions, self.location = attributes, regions, location
        # These are formatted now, as an in-place operation can change an operand's name and type.
        self.head = ", ".join(value.name for value in results) + (" = " if results else "")
        self.head += f'"{name}"({", ".join(operand.name for operand in operands)})'
        if properties := [f"{key} = {text}" for key, text in attributes.items() if text]:
            self.head += f" <{{{', '.join(properties)}}}>"
        self.types = f"({', '.join(str(operand.type) for operand in operands)})"
        self.types += f" -> ({', '.join(str(result.type) for result in results)})"
        self.discardable_attributes: list[str] = []
        self.required_value: Value | None = None
        """If set, the op is printed only if this value is used."""

    def __str__(self) -> str:
        # The first line repeats the location, for parser errors in the attributes.
        comment = self.location and f" // {self.location}"
        regions = [f"{{{comment}\n{block or ''}}}" for block in self.regions]
        body = f" ({', '.join(regions)})" if regions else ""
        if self.discardable_attributes:
            body += f" {{{', '.join(self.discardable_attributes)}}}"
        return f"{self.head}{body} : {self.types} {self.location}"


class Block:
    """An MLIR block. As a context manager, it is the insertion point for new ops."""

    def __init__(self, types: Sequence[Type] = ()) -> None:
        self.location = get_source_location()
        self.operations: list[Operation] = []
        self.arguments = [self.create_value(type) for type in types]

    def create_value(self, type: Type, name: str = "") -> Any:
        return Value.classes.get(type.__class__, Value)(
            name or get_trace().create_value_name(), type, self
        )

    def format_arguments(self) -> str:
        return ", ".join(f"{value.name}: {value.type} {self.location}" for value in self.arguments)

    def format_operations(self) -> str:
        live_ops = (
            op for op in self.operations if op.required_value is None or op.required_value.is_used
        )
        return "".join(str(op) + "\n" for op in live_ops)

    def __str__(self) -> str:
        return f"^bb0({self.format_arguments()}):\n{self.format_operations()}"

    def __enter__(self) -> "Block":
        get_trace().blocks.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        blocks = get_trace().blocks
        del blocks[blocks.index(self) :]


class TextBlock(Block):
    """A block whose ops an earlier trace has printed. `arguments` has their names and types."""

    def __init__(self, text: str, arguments: Mapping[str, Type]) -> None:
        super().__init__()
        self.text = text
        self.arguments = [self.create_value(type, name) for name, type in arguments.items()]

    def format_operations(self) -> str:
        return self.text


class Region(Block):
    """A block whose parent op `emit_parent` emits when the `with` statement ends."""

    def __init__(self, emit_parent: Callable[[Block], object]) -> None:
        super().__init__()
        self.emit_parent = emit_parent

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        if not any(exception):
            self.emit_parent(self)


class Trace:
    """The state of tracing one function."""

    def __init__(
        self, function: Callable[..., object] | None, prefix: str = "", target: str = ""
    ) -> None:
        """Without `function`, the ops are the package's own, and have no source location."""
        # `torch.compile` traces this code itself, and provides no Python frames.
        self.has_frames = function is not None and not is_under_torch_compile()
        code = getattr(function, "__code__", None) if self.has_frames else None
        self.location = _format_location(code, code.co_firstlineno, 0) if code else "loc(unknown)"
        if function is None:
            self.location = ""
        self.prefix = prefix
        self.target = target
        self.blocks: list[Block] = []
        """The open blocks, outermost first."""
        self.value_count = 0
        self.operation_count = 0
        self.used_dtypes: set[DType] = set()
        """The element types of a kernel's arguments, and those that its code names."""
        self.entry_frame: FrameType | None = None
        self.control: Any = None
        """The `ControlState` of its loops and branches."""

    def create_value_name(self) -> str:
        self.value_count += 1
        return f"%{self.prefix}{self.value_count}"

    def capture(self, array: Any) -> Any:
        """Returns the value that represents `array`, which the function captures."""
        raise TypeError(
            f"expected a tile or a number, not {type(array).__name__}; "
            "a kernel takes its arrays as arguments"
        )

    def notify_emitted(self, operation: Operation) -> None:
        """Lets a subclass annotate the results of each new op."""

    def run(self, body: Callable[[], T]) -> T:
        outer = swap_trace(self)
        self.entry_frame = sys._getframe() if self.has_frames else None
        try:
            result = body()
            if self.control:
                self.control.check_closed()
            return result
        finally:
            swap_trace(outer)
            self.entry_frame = None


class _State(threading.local):
    def __init__(self) -> None:
        # `torch.compile` guards on the instance's `__dict__`, so tracing must not add a key to it.
        self.trace: Trace | None = None


_state = _State()


def swap_trace(trace: Trace | None) -> Trace | None:
    """Makes `trace` the thread's current trace, and returns the previous one."""
    previous, _state.trace = _state.trace, trace
    return previous


def is_tracing() -> bool:
    return _state.trace is not None


def get_trace() -> Trace:
    if _state.trace is None:
        raise RuntimeError(
            "this function can be called only in a @tilecore.kernel or another traced function"
        )
    return _state.trace


def quote_string(text: str) -> str:
    """Returns `text` as an escaped MLIR string literal."""
    printable = range(32, 127)
    codes = text.encode(errors="replace")
    return (
        '"'
        + "".join(chr(c) if c in printable and c not in b'"\\' else f"\\{c:02X}" for c in codes)
        + '"'
    )


def _format_location(code: CodeType, line: int, column: int) -> str:
    return f"loc({quote_string(code.co_filename)}:{line}:{column + 1})"


@functools.lru_cache(maxsize=4096)
def _locate_instruction(code: CodeType, offset: int, filename: str) -> str:
    """`filename` is part of the key, as code objects compare equal without it."""
    line, _, column, _ = next(itertools.islice(code.co_positions(), offset // 2, None))
    return _format_location(code, line or code.co_firstlineno, column or 0)


def iterate_user_frames() -> Iterator[FrameType]:
    """Yields the frames of the traced function and of its callees, innermost first."""
    trace = get_trace()
    frame = sys._getframe() if trace.has_frames else None
    while frame is not None and frame is not trace.entry_frame:
        if not frame.f_code.co_filename.startswith(_INTERNAL_PATHS):
            yield frame
        frame = frame.f_back


def get_source_location() -> str:
    """Returns the MLIR location of the user's statement that is being traced."""
    for frame in iterate_user_frames():
        return _locate_instruction(frame.f_code, frame.f_lasti, frame.f_code.co_filename)
    return get_trace().location


def is_in_scope(value: Value) -> bool:
    return value.block in get_trace().blocks


def mark_used(value: Value) -> None:
    if value.is_overwritten:
        raise ValueError(
            f"{value!r} was the target of an in-place operation, and this reference is to its "
            "previous value; write x = x + y instead of x += y, or use the operation's result"
        )
    value.is_used = True


def emit(
    name: str,
    operands: Sequence[Value],
    results: Sequence[Type] = (),
    attributes: Mapping[str, str | None] | None = None,
    regions: Sequence[Block | None] = (),
) -> list[Any]:
    """Adds an op to the innermost open block, and returns its results."""
    for operand in operands:
        if not is_in_scope(operand):
            raise ValueError(
                f"{operand!r} was defined in a loop, branch, role or launch that has ended; to use "
                "it after a loop or a branch, initialize its variable before that statement"
            )
        mark_used(operand)
    trace = get_trace()
    trace.operation_count += 1
    if trace.operation_count > MAX_OPERATIONS:
        raise ValueError(
            f"the function has more than {MAX_OPERATIONS} ops; a range of constants is unrolled, "
            "so write a long loop with tilecore.range"
        )
    block = trace.blocks[-1]
    values = [block.create_value(type) for type in results]
    operation = Operation(name, operands, values, attributes or {}, regions, get_source_location())
    block.operations.append(operation)
    trace.notify_emitted(operation)
    return values


def annotate_last_op(name: str, attribute: str | None) -> None:
    """Gives the last op of the innermost open block the attribute `name`, unless it is None."""
    if attribute is not None:
        get_trace().blocks[-1].operations[-1].discardable_attributes.append(f"{name} = {attribute}")


def format_function(name: str, body: Block, result_attributes: Sequence[str] = ()) -> str:
    """Returns a `func.func` whose `body` ends in `func.return`."""
    values = body.operations[-1].operands
    results = zip(values, result_attributes or [""] * len(values), strict=True)
    result_types = ", ".join(f"{value.type} {text}".rstrip() for value, text in results)
    head = f"func.func @{name}({body.format_arguments()}) -> ({result_types})"
    return f"{head} {{\n{body.format_operations()}}} {body.location}\n"


def specialize_number(number: T) -> T:
    """Returns the value of a number that `torch.compile` made symbolic, and guards on it."""
    if is_under_torch_compile():
        number = sys.modules["torch"].fx.experimental.symbolic_shapes.guard_scalar(number)
    return number


def resolve_number(number: float) -> Any:
    """Returns `number`, or a captured value for an integer that `torch.compile` made symbolic."""
    if is_under_torch_compile() and isinstance(number, int) and not isinstance(number, bool):
        shapes = sys.modules["torch"].fx.experimental.symbolic_shapes
        if not shapes.has_static_value(number):
            return get_trace().capture(SymbolicInteger(number))
    return specialize_number(number)


def format_number(number: float, dtype: DType) -> str:
    number = specialize_number(number)
    if dtype == i1:
        return "true" if number else "false"
    if not dtype.is_float:
        if not dtype.can_hold(number):
            raise ValueError(f"{number} does not fit {dtype.alias or dtype}")
        return str(int(number))
    if math.isfinite(number):
        return f"{number:.17e}"
    infinity, nan = _SPECIAL_BITS[dtype.mlir]
    sign = 2 ** (dtype.bits - 1) if number < 0 else 0
    return f"0x{nan if math.isnan(number) else infinity + sign:X}"


def use_dtype(dtype: object) -> DType:
    """Converts a type that the user's code names, and records it for a kernel."""
    result, trace = to_dtype(dtype), get_trace()
    if trace.target:
        trace.used_dtypes.add(result)
    return result


def get_literal_float() -> DType:
    """Returns the type of a float literal that no other operand determines."""
    return f64 if f64 in get_trace().used_dtypes else f32


def get_natural_dtype(number: float) -> DType:
    return find_common_dtype([], [number], get_literal_float())


def emit_constant(number: float, type: DType | TileType | None = None) -> Any:
    type = type or get_natural_dtype(number)
    if isinstance(type, TileType):
        text = f"dense<{format_number(number, type.dtype)}> : {type}"
    else:
        text = format_number(number, type) + (" : " + str(type) if type != i1 else "")
    result = emit("arith.constant", [], [type], {"value": text})[0]
    result.constant = number
    return result


def to_value(operand: object, name: str) -> Value:
    if isinstance(operand, int | float):
        operand = emit_constant(operand)
    if not isinstance(operand, Value):
        raise TypeError(f"{name} must be a traced value or a number, not {operand!r}")
    return operand


def get_opaque_type(value: object, kind: str) -> OpaqueType:
    """Returns the type of `value`, which must be a `!tile.{kind}`."""
    type = value.type if isinstance(value, Value) else None
    if not isinstance(type, OpaqueType) or not type.text.startswith(f"!tile.{kind}"):
        raise TypeError(f"expected a {kind} value, not {value!r}")
    return type


# The functions below implement the generated `builders`.


def build_op(
    name: str,
    operands: Mapping[str, Sequence[Operand]],
    attributes: Mapping[str, str | None],
    results: Sequence[Type] = (),
    regions: Sequence[Block | None] = (),
    segmented: bool = False,
) -> Any:
    """Emits the op `name`, and returns its only result, or else the list of its results."""
    values = [to_value(operand, key) for key, group in operands.items() for operand in group]
    if segmented:
        sizes = ", ".join(str(len(group)) for group in operands.values())
        attributes = {**attributes, "operandSegmentSizes": f"array<i32: {sizes}>"}
    op_results = emit(name, values, results, attributes, regions)
    return op_results[0] if len(op_results) == 1 else op_results


def format_integer_attribute(name: str, value: int) -> str:
    return f"{to_integer(value, name)} : i64"


def format_float_attribute(name: str, value: float) -> str:
    if not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return f"{format_number(value, f32)} : f32"


def format_string_attribute(name: str, value: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r}")
    return quote_string(value)


def format_array_attribute(name: str, values: Sequence[int]) -> str:
    return f"array<i64: {', '.join(str(to_integer(value, name)) for value in values)}>"


def format_unit_attribute(name: str, value: bool) -> str | None:
    return "unit" if value else None


def format_enum_attribute(name: str, value: str, cases: Mapping[str, int]) -> str:
    if value not in cases:
        raise ValueError(f"{name} must be one of {', '.join(cases)}, not {value!r}")
    return f"{cases[value]} : i32"


def format_dialect_attribute(name: str, value: str) -> str:
    return value
