"""Reuses the key of a kernel's guard, for as long as everything that the guard read is unchanged.

Most kernels read only modules, functions and numbers. For those, a few identity comparisons prove
that a new guard would have the same key, in a tenth of the time.
"""

import builtins
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from tilecore._language.guards import (
    SCALAR_TYPES,
    Guard,
    Key,
    get_positional_defaults,
    is_immutable,
)
from tilecore._language.references import find_references, get_package_name, is_from_library

_MAX_MISS_COUNT = 256


class _MutableStateError(Exception):
    """The function reads state that can change while every object keeps its identity."""


class _Conditions:
    """Python expressions that are all true until a value that a function can read is replaced."""

    def __init__(self, function: FunctionType) -> None:
        self._expressions: dict[str, None] = {}
        self._objects: dict[str, Any] = {}
        self._functions: set[FunctionType] = set()
        self._add_function(function)

    def _get_variable(self, value: object) -> str:
        self._objects[name := f"_{id(value)}"] = value
        return name

    def _require_identity(self, owner: object, access: str, value: Any) -> Any:
        self._expressions[f"{self._get_variable(owner)}{access} is {self._get_variable(value)}"] = (
            None
        )
        return value

    def _read_attribute(self, owner: object, name: str) -> Any:
        return self._require_identity(owner, f".{name}", getattr(owner, name))

    def _read_item(self, owner: dict[str, Any], key: str) -> Any:
        return self._require_identity(owner, f"[{key!r}]", owner[key])

    def _read_global(self, scope: dict[str, Any], name: str) -> Any:
        if name in scope:
            return self._read_item(scope, name)
        if scope.get("__builtins__") not in (builtins, vars(builtins)):
            raise _MutableStateError
        self._expressions[f"{name!r} not in {self._get_variable(scope)}"] = None
        return self._read_item(vars(builtins), name)

    def _add_dict(self, values: dict[str, Any]) -> None:
        self._expressions[f"len({self._get_variable(values)}) == {len(values)}"] = None
        for name in values:
            self._add_value(self._read_item(values, name))

    def _add_value(self, value: Any, attributes: Iterable[str] = ()) -> None:
        for name in attributes:
            # The conditions would keep any other object alive, with the arrays that it holds.
            if not isinstance(value, ModuleType | type):
                raise _MutableStateError
            value = self._read_attribute(value, name)
        if type(value) is tuple:
            for item in value:
                self._add_value(item)
        elif type(value) is FunctionType and not is_from_library(value):
            self._add_function(value)
        elif get_package_name(type(value)) == "tilecore" and hasattr(value, "__wrapped__"):
            self._add_value(self._read_attribute(value, "__wrapped__"))
        elif not is_immutable(value):
            raise _MutableStateError

    def _add_function(self, function: FunctionType) -> None:
        if function in self._functions:
            return
        self._functions.add(function)
        code = self._read_attribute(function, "__code__")
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        defaults = get_positional_defaults(function) | (function.__kwdefaults__ or {})
        for scope, name, attributes in find_references(code):
            if scope == "global":
                self._add_value(self._read_global(function.__globals__, name), attributes)
            elif name in cells:
                self._add_value(self._read_attribute(cells[name], "cell_contents"), attributes)
            elif type(defaults.get(name)) not in SCALAR_TYPES:
                self._add_value(defaults[name], attributes)
        self._read_attribute(function, "__defaults__")
        if (keyword_defaults := self._read_attribute(function, "__kwdefaults__")) is not None:
            self._add_dict(keyword_defaults)
        self._add_dict(self._read_attribute(function, "__dict__"))

    def compile(self) -> Callable[[], bool]:
        check: Callable[[], bool] = eval(
            f"lambda: {' and '.join(self._expressions)}", self._objects
        )
        return check


class GuardCache:
    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self._entries: dict[tuple[Any, ...], tuple[Callable[[], bool], Key]] = {}
        """By the constants' names, values and types: whether a key is current, and that key."""
        self._miss_count = 0
        self._is_enabled = True

    def get_key(self, constants: Mapping[str, Any]) -> Key | None:
        """Returns `Guard(function, constants).key`."""
        lookup: tuple[Any, ...] = ()
        if constants:
            if not SCALAR_TYPES.issuperset(types := tuple(map(type, constants.values()))):
                return Guard(self._function, constants).key
            lookup = *constants.items(), types
        if (entry := self._entries.get(lookup)) is not None:
            try:
                if entry[0]():
                    return entry[1]
            except (AttributeError, KeyError, ValueError):  # Something has been deleted.
                pass
        key = Guard(self._function, constants).key
        if key is not None and self._is_enabled:
            self._add_entry(lookup, constants, key)
        return key

    def _add_entry(self, lookup: tuple[Any, ...], constants: Mapping[str, Any], key: Key) -> None:
        try:
            is_current = _Conditions(self._function).compile()
            # A descriptor may return a new object at each read, and a thread may have intervened.
            is_stable = Guard(self._function, constants).key == key and is_current()
        except Exception:  # Also a reference that the function never evaluates, and that raises.
            is_stable = False
        # Building the conditions costs more than a guard, so they must not keep changing.
        self._miss_count += 1
        if is_stable and self._miss_count <= _MAX_MISS_COUNT:
            self._entries[lookup] = is_current, key
        else:
            self._is_enabled = False
            self._entries.clear()
