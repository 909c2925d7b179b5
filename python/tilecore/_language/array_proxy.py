"""Lets traced values index the arrays of libraries that, unlike PyTorch, have no hook for it."""

import contextlib
import operator
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from tilecore._language.array_kinds import is_array
from tilecore._language.ir import Value
from tilecore._language.references import find_references, get_package_name, is_from_library
from tilecore._language.tiles import ARRAY_FUNCTIONS


class ArrayProxy:
    """A proxy that behaves as its array does, except that it traces indexing by traced values."""

    def __init__(self, array: Any) -> None:
        self.array = array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.array)

    def __getitem__(self, key: Any) -> Any:
        if any(isinstance(index, Value) for index in (key if isinstance(key, tuple) else [key])):
            return ARRAY_FUNCTIONS["getitem"](self.array, key)
        return _wrap(self.array[_unwrap(key)])

    def __getattr__(self, name: str) -> Any:
        return _wrap(getattr(self.array, name))


def _wrap(value: Any) -> Any:
    if not is_array(value) or hasattr(value, "__torch_function__"):
        return value
    return ArrayProxy(value) if getattr(value, "shape", None) else value


def _unwrap(value: Any) -> Any:
    return value.array if type(value) is ArrayProxy else value


def _define_method(name: str, function: Callable[..., Any]) -> None:
    setattr(ArrayProxy, f"__{name}__", lambda *operands: _wrap(function(*map(_unwrap, operands))))


_METHODS = "abs index invert neg eq ne lt le gt ge contains setitem"
_REFLECTED_METHODS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
for _name in _METHODS.split():
    _define_method(_name, getattr(operator, _name))
for _name in _REFLECTED_METHODS.split():
    _operator = getattr(operator, f"__{_name}__")
    _define_method(_name, _operator)
    _define_method(f"r{_name}", lambda x, y, function=_operator: function(y, x))
for _builtin in (bool, float, int, iter, len, repr, str):
    _define_method(_builtin.__name__, _builtin)


def _list_globals(function: FunctionType) -> set[str]:
    return {name for scope, name, _ in find_references(function.__code__) if scope == "global"}


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is unbound.
        return None


def _needs_proxy(value: Any, visited: set[int]) -> bool:
    """Whether `value` is an array that needs a proxy, or a function that references one."""
    if not isinstance(value, FunctionType):
        return _wrap(value) is not value
    # The self-test's modifiers are closures over arrays, and are defined in this package.
    is_own_closure = value.__closure__ and get_package_name(value) == "tilecore"
    if (is_from_library(value) and not is_own_closure) or id(value) in visited:
        return False
    visited.add(id(value))
    referenced = [
        *map(value.__globals__.get, _list_globals(value)),
        *map(_read_cell, value.__closure__ or ()),
        *(value.__defaults__ or ()),
        *(value.__kwdefaults__ or {}).values(),
    ]
    return any(_needs_proxy(x, visited) for x in referenced)


class ArrayWrapper(contextlib.ExitStack):
    """Copies functions with `ArrayProxy` arrays. On exit, applies the copies' writes to globals."""

    def __init__(self) -> None:
        super().__init__()
        self.copies: dict[int, Any] = {}

    def wrap(self, value: Any) -> Any:
        if not _needs_proxy(value, set()):
            return value
        if id(value) not in self.copies:
            is_function = isinstance(value, FunctionType)
            self.copies[id(value)] = self._copy_function(value) if is_function else _wrap(value)
        return self.copies[id(value)]

    def _copy_function(self, function: FunctionType) -> FunctionType:
        scope, closure = dict(function.__globals__), function.__closure__ or ()
        cells = tuple(CellType() if _needs_proxy(_read_cell(x), set()) else x for x in closure)
        self.copies[id(function)] = copy = FunctionType(function.__code__, scope, None, None, cells)
        scope.update({x: self.wrap(scope[x]) for x in _list_globals(function) if x in scope})
        scope.setdefault("type", lambda operand: type(_unwrap(operand)))
        for cell, original in zip(cells, closure, strict=True):
            if cell is not original:
                cell.cell_contents = self.wrap(original.cell_contents)
        copy.__defaults__ = tuple(map(self.wrap, function.__defaults__ or ()))
        copy.__kwdefaults__ = {k: self.wrap(x) for k, x in (function.__kwdefaults__ or {}).items()}
        vars(copy).update(vars(function))
        self.callback(self._write_back, function.__globals__, scope, dict(scope))
        return copy

    @staticmethod
    def _write_back(
        original: dict[str, Any], scope: dict[str, Any], initial: dict[str, Any]
    ) -> None:
        for name, value in scope.items():
            if name not in initial or initial[name] is not value:
                original[name] = _unwrap(value)
