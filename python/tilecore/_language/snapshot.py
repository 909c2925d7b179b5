"""Records the mutable Python state that code can reach, to detect and undo its side effects."""

import contextlib
import functools
import gc
import io
import pickle
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from types import (
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from tilecore._language.array_kinds import is_array
from tilecore._language.references import (
    find_references,
    get_cells,
    get_native_base,
    get_package_name,
    is_from_library,
    list_slots,
)

# The free variable through which rewritten code calls `control_flow`.
CONTROL_MODULE = "_tilecore_control"
_ATOMIC_TYPES = frozenset([int, float, bool, complex, str, bytes, range, type(None), CodeType])
# Their instances change only through caches and output, which cannot affect a trace.
_IGNORED_MODULES = frozenset(["_abc", "logging", "typing"])
# Maps the indices or keys of a container to its items. An unbound variable has no item.
Contents = dict[Any, Any]


def is_same(first: Any, second: Any) -> bool:
    """Whether two objects are identical, or are equal constants of one type."""
    cls = type(first)
    return first is second or (
        cls is type(second) and cls in _ATOMIC_TYPES and repr(first) == repr(second)
    )


def has_same_contents(first: Contents, second: Contents) -> bool:
    return list(first) == list(second) and all(map(is_same, first.values(), second.values()))


class Storage:
    """A mutable object, or a part of one. This base class is for a list or a dict."""

    is_variable = False
    """Whether only rewritten code reads it, so that each read is checked."""

    is_ordered = True
    """Whether the order of its keys is observable."""

    def __init__(self, owner: Any, name: str, key: Any = None) -> None:
        self.owner = owner
        self.name = name
        """The expression that reaches it, for error messages."""
        self.key = key
        self.identity = id(owner), key

    def read(self) -> Contents:
        owner = self.owner
        return dict(enumerate(owner) if isinstance(owner, list) else owner.items())

    def write(self, contents: Contents) -> None:
        if isinstance(self.owner, list):
            self.owner[:] = contents.values()
        else:
            self.owner.clear()
            for key, item in contents.items():
                self.owner[key] = item

    def describe_item(self, key: Any) -> str:
        return f"{self.name}[{key!r}]"


class _Attributes(Storage):
    """The `__dict__` of an instance."""

    is_ordered = False

    def describe_item(self, key: Any) -> str:
        return f"{self.name}.{key}"


class _ClassAttributes(_Attributes):
    def read(self) -> Contents:
        # Python adds entries such as `__slotnames__` and `__annotations__` on first use.
        items = vars(self.owner).items()
        return {name: x for name, x in items if not name.endswith("__") or callable(x)}

    def write(self, contents: Contents) -> None:
        current = self.read()
        for name in current.keys() - contents.keys():
            delattr(self.owner, name)
        for name, value in contents.items():
            if name not in current or current[name] is not value:
                setattr(self.owner, name, value)


class _Slot(Storage):
    """The value behind the descriptor `key`: an entry of `__slots__`, or a cell's contents."""

    def read(self) -> Contents:
        try:
            return {0: self.key.__get__(self.owner)}
        except (AttributeError, ValueError):
            return {}

    def write(self, contents: Contents) -> None:
        if contents:
            self.key.__set__(self.owner, contents[0])
        elif self.read():
            self.key.__delete__(self.owner)

    def describe_item(self, key: Any) -> str:
        return self.name


class _Global(_Slot):
    def read(self) -> Contents:
        return {0: self.owner[self.key]} if self.key in self.owner else {}

    def write(self, contents: Contents) -> None:
        if contents:
            self.owner[self.key] = contents[0]
        else:
            self.owner.pop(self.key, None)


class _ShallowPickler(pickle.Pickler):
    """Serializes one object, with the objects that it references replaced by their addresses."""

    def __init__(self, file: io.BytesIO, references: Iterable[Any]) -> None:
        super().__init__(file)
        self.fast = True
        self.addresses = set(map(id, references))

    def persistent_id(self, value: Any) -> str | None:
        return str(id(value)) if id(value) in self.addresses else None


def _hash_elements(array: Any) -> int:
    """Reads each broadcast element once, as such a view can exceed the machine's memory."""
    index = tuple(slice(1 if stride == 0 else None) for stride in array.strides)
    return hash(array[(*index, ...)].tobytes())


class OpaqueStorage(Storage):
    """An object implemented in C, such as an iterator, a set or an array. It cannot be written."""

    def read(self) -> Contents:
        owner = self.owner
        if (torch := sys.modules.get("torch")) and isinstance(owner, torch.Tensor):
            return {} if owner.is_inference() else {0: owner._version}
        if isinstance(owner, GeneratorType):
            offset = owner.gi_frame and owner.gi_frame.f_lasti
            return dict(enumerate([offset, *gc.get_referents(owner)]))
        if is_array(owner):
            is_numpy = get_native_base(type(owner)).__module__ == "numpy"
            return {0: _hash_elements(owner)} if is_numpy else {}
        references, file = gc.get_referents(owner), io.BytesIO()
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            _ShallowPickler(file, references).dump(owner)
        return dict(enumerate([hash(file.getvalue()), *references]))


class Snapshot:
    """The contents of every `Storage` that is reachable from the objects that were added."""

    def __init__(self) -> None:
        self.storages: dict[Any, Storage] = {}
        self.contents: dict[Any, Contents] = {}
        """Like `storages`, by `Storage.identity`."""
        self.reference_counts: Counter[int] = Counter()
        """By address: how many variables and containers reference each object."""
        self._visited: list[Any] = []
        self._pending: list[tuple[Any, str]] = []

    def add(self, value: Any, name: str) -> "Snapshot":
        self._pending.append((value, name))
        while self._pending:
            value, name = self._pending.pop()
            if type(value) not in _ATOMIC_TYPES:
                self.reference_counts[id(value)] += 1
                if self.reference_counts[id(value)] == 1:
                    self._visited.append(value)
                    self._visit(value, name)
        return self

    def add_frame(self, frame: FrameType) -> None:
        self._add_globals(frame.f_code, frame.f_globals)
        variables = dict(frame.f_locals)
        self.add(tuple(variables.values()), frame.f_code.co_name)

    def find_changes(self) -> dict[Any, Contents]:
        """Returns the current contents of each storage that has changed."""
        current = {identity: storage.read() for identity, storage in self.storages.items()}
        return {
            identity: contents
            for identity, contents in current.items()
            if not has_same_contents(self.contents[identity], contents)
        }

    def write(self, changes: dict[Any, Contents]) -> None:
        for identity, contents in changes.items():
            self.storages[identity].write(contents)

    def restore(self, identities: Iterable[Any]) -> None:
        self.write({identity: self.contents[identity] for identity in identities})

    def _add_storage(self, storage: Storage, *, visits_items: bool = True) -> Storage:
        if storage.identity not in self.storages:
            self.storages[storage.identity] = storage
            self.contents[storage.identity] = contents = storage.read()
            for key, item in contents.items() if visits_items else ():
                if type(item) not in _ATOMIC_TYPES:
                    name = (
                        storage.name
                        if isinstance(storage, OpaqueStorage)
                        else storage.describe_item(key)
                    )
                    self._pending.append((item, name))
                self._pending.append((key, storage.name))
        return self.storages[storage.identity]

    def _add_globals(self, code: CodeType, scope: dict[str, Any]) -> None:
        for reference in find_references(code):
            if reference.scope == "import":
                self._pending.append((sys.modules.get(reference.name), reference.name))
            elif (reference.name, *reference.attributes[:1]) in (("globals",), ("sys", "modules")):
                self._add_module_variables(scope)
            elif reference.scope == "global":
                self._add_global(scope, reference.name, reference.attributes)

    def _add_global(self, scope: dict[str, Any], name: str, attributes: tuple[str, ...]) -> None:
        """Follows `attributes` through modules, whose other variables stay unrecorded."""
        value = scope.get(name)
        is_module = isinstance(value, ModuleType) and bool(attributes)
        self._add_storage(_Global(scope, name, name), visits_items=not is_module)
        if is_module:
            # The attributes of a library's module may be imported on first use.
            getattr(value, attributes[0], None)
            self._add_global(vars(value), attributes[0], attributes[1:])

    def _add_module_variables(self, scope: dict[str, Any]) -> None:
        for name in [name for name in scope if not name.startswith("__")]:
            self._add_global(scope, name, ())

    def _visit_function(self, function: FunctionType, name: str) -> None:
        cells = get_cells(function)
        # The functions that `rewrite` makes of a kernel's statements are never a library's.
        if is_from_library(function) and CONTROL_MODULE not in cells:
            # A library's wrapper has caches of its own, so only the wrapped function is followed.
            self._pending.append((getattr(function, "__wrapped__", None), name))
            return
        for variable, cell in cells.items():
            storage = self._add_storage(_Slot(cell, variable, vars(CellType)["cell_contents"]))
            storage.is_variable |= CONTROL_MODULE in cells
        self._add_globals(function.__code__, function.__globals__)
        self._add_storage(_Attributes(vars(function), name))
        self._pending += [(function.__defaults__, name), (function.__kwdefaults__, name)]

    def _visit(self, value: Any, name: str) -> None:
        cls = type(value)
        if value is sys.modules:
            return  # It reaches the whole heap. `_add_globals` records the function's own module.
        if isinstance(value, FunctionType):
            self._visit_function(value, name)
        elif isinstance(value, ModuleType):
            if not is_from_library(value):
                self._add_module_variables(vars(value))
        elif isinstance(value, type):
            if not is_from_library(value):
                self._add_storage(_ClassAttributes(value, value.__name__))
                self._pending += [(base, name) for base in value.__bases__]
        elif get_package_name(cls) == "tilecore" and not isinstance(value, tuple):
            self._pending.append((getattr(value, "__dict__", {}).get("__wrapped__"), name))
        elif isinstance(value, functools._lru_cache_wrapper):
            self._pending.append((value.__wrapped__, name))
        elif cls in (io.StringIO, io.BytesIO) or not (
            isinstance(value, io.IOBase | FrameType) or cls.__module__ in _IGNORED_MODULES
        ):
            self._visit_instance(value, name)

    def _visit_instance(self, value: Any, name: str) -> None:
        cls = type(value)
        self._pending.append((cls, name))
        if isinstance(value, tuple):
            self._pending += [(item, f"{name}[{index}]") for index, item in enumerate(value)]
        elif isinstance(value, list | dict):
            self._add_storage(Storage(value, name))
        elif get_native_base(cls) not in (object, SimpleNamespace):
            self._add_storage(OpaqueStorage(value, name))
        if isinstance(attributes := getattr(value, "__dict__", None), dict) and cls.__dictoffset__:
            self._add_storage(_Attributes(attributes, name))
        for attribute, descriptor in list_slots(cls):
            self._add_storage(_Slot(value, f"{name}.{attribute}", descriptor))
