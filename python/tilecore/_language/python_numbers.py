"""Tracks which scalars of a kernel are Python numbers, and gives them Python's types."""

import dis
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from tilecore._language.ir import Operation, Origin, Trace, Value
from tilecore._language.tiles import Tile
from tilecore._language.types import DType, i1, i64

# Modules that test a value's class on behalf of their caller.
_TYPE_TEST_MODULES = ("abc", "functools", "typing")
_MATCH_CLASS = dis.opmap["MATCH_CLASS"]


def _is_users_type_test(frame: FrameType) -> bool:
    """Whether `frame` reads `__class__` for the user. Libraries must see that it is a tile."""
    caller = frame
    while caller.f_back and caller.f_globals.get("__name__") in _TYPE_TEST_MODULES:
        caller = caller.f_back
    if str(caller.f_globals.get("__name__")).startswith(("tilecore.", "torch.", "numpy.")):
        return False
    code = frame.f_code
    is_explicit = "isinstance" in code.co_names or "__class__" in code.co_names
    return caller is not frame or is_explicit or code.co_code[frame.f_lasti] == _MATCH_CLASS


class _PythonNumber(Tile):
    """A loop counter or a carried number, for which `isinstance` answers as in Python."""

    def get_python_type(self) -> type:
        if not self.has_python_type:
            raise TypeError(
                f"the Python type of {self!r} depends on a run-time loop or branch, or on an "
                "array's type; test its dtype instead"
            )
        return _get_python_type(self.dtype)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.get_python_type() if _is_users_type_test(sys._getframe(1)) else _PythonNumber

    def copy(self) -> Tile:
        result = super().copy()
        set_origin(result, self.origin, self.has_python_type)
        return result


def _get_python_type(dtype: DType) -> type:
    return bool if dtype == i1 else float if dtype.is_float else int


def get_type(function: Any, value: Any) -> Any:
    """Replaces a call of the name `type` with one argument."""
    is_number = function is type and type(value) is _PythonNumber
    return value.get_python_type() if is_number else function(value)


def set_origin(value: Value, origin: Origin, has_python_type: bool = True) -> None:
    value.origin, value.has_python_type = origin, has_python_type
    if origin >= Origin.COUNTER and type(value) is Tile:
        value.__class__ = _PythonNumber


def has_python_type(number: Any, dtype: object) -> bool:
    """Whether `number` is always the kind of Python number that `dtype` represents."""
    if not isinstance(dtype, DType):
        return False
    if isinstance(number, Tile):
        return number.has_python_type and _get_python_type(number.dtype) is _get_python_type(dtype)
    return type(number) is _get_python_type(dtype)


def set_carried_origin(value: Value, sources: Iterable[Any], is_ambiguous: bool = False) -> None:
    """Marks `value`, which a loop or a branch selects, if one of `sources` is a Python number."""
    sources = list(sources)
    is_number = any(not isinstance(x, Value) or x.origin != Origin.ARRAY for x in sources)
    if is_number and isinstance(value.type, DType):
        is_certain = all(has_python_type(source, value.type) for source in sources)
        set_origin(value, Origin.CARRIED, is_certain and not is_ambiguous)


class KernelTrace(Trace):
    """Propagates `Value.origin` through scalar arithmetic."""

    def notify_emitted(self, operation: Operation) -> None:
        if not operation.name.startswith(("arith.", "math.")):
            return
        (result,) = operation.results
        if not isinstance(result.type, DType) or result.type.is_unsigned:
            return
        operands = (
            operation.operands[1:] if operation.name == "arith.select" else operation.operands
        )
        origins = [operand.origin for operand in operands]
        origin = max(origins, default=Origin.LITERAL)
        # An array element imposes its type, but a carried sum of int32 elements stays exact.
        if Origin.ARRAY not in origins or (origin == Origin.CARRIED and result.type != i64):
            set_origin(result, origin, all(operand.has_python_type for operand in operands))
