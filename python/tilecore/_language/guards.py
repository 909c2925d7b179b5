"""Decides when a trace can be reused, for kernels, epilogues and modifiers.

A `Guard` evaluates every global, closure variable, default and attribute that a function can read,
and those of the functions that it can call. Equal keys imply equal traces. A function that can read
any other state, such as a file, a clock or the elements of a tensor, is traced at every call.
"""

import contextlib
import enum
import functools
import inspect
import operator
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, Generic, TypeVar

from tilecore import _hooks
from tilecore._language.array_kinds import is_array
from tilecore._language.references import (
    find_references,
    get_module_name,
    get_native_base,
    get_package_name,
    is_from_library,
    list_slots,
)
from tilecore._language.tiles import ARRAY_FUNCTIONS
from tilecore._language.types import DType

T = TypeVar("T")
Key = tuple[Any, ...]

# Beyond these limits, tracing again costs no more than evaluating the guard.
_MAX_OBJECT_COUNT = 2048
_MAX_ARRAY_BYTES = 1 << 16
_MAX_CACHE_ENTRIES = 1024

SCALAR_TYPES = frozenset([int, bool, str, bytes, type(None), type(...), type(NotImplemented)])
_IMMUTABLE_TYPES = SCALAR_TYPES | {float}
_COLLECTION_TYPES = (tuple, list, set, frozenset, deque)
_MAPPING_TYPES = (dict, OrderedDict, defaultdict, MappingProxyType)
_LRU_CACHE_TYPE = type(functools.cache(abs))
# Modules whose functions and classes depend only on their arguments.
_PURE_MODULES = frozenset([
    "tilecore", "math", "cmath", "operator", "_operator", "itertools", "functools", "_functools",
    "collections", "collections.abc", "abc", "contextlib", "copy", "dataclasses", "enum",
    "fractions", "numbers", "types", "typing", "ml_dtypes",
])  # fmt: skip
# The exceptions among the otherwise pure members of `builtins` and `numpy`.
_IMPURE_NAMES = frozenset([
    "__import__", "eval", "exec", "globals", "id", "input", "open", "fromfile", "fromregex",
    "genfromtxt", "load", "loadtxt", "memmap",
])  # fmt: skip
_PURE_TORCH_NAMES = frozenset(["Parameter", "Size", "Tensor", "finfo", "iinfo", "is_tensor"])
# FlexAttention's `noop_mask`, and the closures that `and_masks` and `or_masks` return.
_MASK_COMBINATORS = frozenset(
    ("torch.nn.attention.flex_attention", name) for name in ("and_mask", "noop_mask", "or_mask")
)
# Class attributes that hold metadata, or generated methods that only use the instance's fields.
_IGNORED_CLASS_ATTRIBUTES = frozenset([
    "__annotations__", "__dataclass_fields__", "__dataclass_params__", "__doc__",
    "__orig_bases__", "__parameters__", "__replace__", "__repr__", "_abc_impl", "_asdict",
    "_make", "_replace",
])  # fmt: skip

# The attributes of a tensor that a guard's key determines, without and with its sizes.
_TYPE_ATTRIBUTES = frozenset(["dim", "dtype", "ndim"])
_SIZE_ATTRIBUTES = frozenset(["__len__", "numel", "shape", "size"])

# Immutable objects that a key identifies by address. This dict keeps their addresses unique.
_constants: dict[int, object] = {}
# The tensor types seen so far. A key holds a tensor's metadata, and none of its elements.
_tensor_types: set[type] = set()


class Reusability(enum.Enum):
    """The calls, among those whose guards are otherwise equal, that can reuse a trace."""

    NEVER = enum.auto()
    EQUAL_SIZES = enum.auto()
    ALL_SIZES = enum.auto()


class _UnguardableError(Exception):
    """A function can read state that no key describes."""


class _CodeInfo:
    """The references of a code object, as getters. Keys hold it in place of the code."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        expressions = []
        self.cells: list[tuple[int, Any]] = []
        self.variables: dict[str, list[Any]] = {}
        self.has_impure_import = False
        for scope, name, attributes in find_references(code):
            getter = operator.attrgetter(".".join(attributes)) if attributes else None
            if scope == "global":
                expressions.append(".".join([name, *attributes]))
            elif scope == "import":
                self.has_impure_import |= name not in _PURE_MODULES
            elif name in code.co_freevars:
                self.cells.append((code.co_freevars.index(name), getter))
            else:
                self.variables.setdefault(name, []).append(getter)
        self._each_global = [compile(text, "<guard>", "eval") for text in expressions]
        self._all_globals = compile(f"[{', '.join(expressions)}]", "<guard>", "eval")
        self.immutable_globals: tuple[list[Any], list[Any]] | None = None
        """The last result of `read_globals` that was all immutable, and its part of the key."""

    def read_globals(self, scope: dict[str, Any]) -> list[Any]:
        """Evaluates each global reference. One that raises gives the type of its exception."""
        try:
            values: list[Any] = eval(self._all_globals, scope)
        except Exception:  # The function may never evaluate that reference.
            values = []
            for expression in self._each_global:
                try:
                    values.append(eval(expression, scope))
                except Exception as error:
                    values.append(type(error))
        return values


# By the address of the code, as hashing a code object takes longer than the rest of a guard.
_code_infos: dict[int, _CodeInfo] = {}


def _create_code_info(code: CodeType) -> _CodeInfo:
    if len(_code_infos) >= 4 * _MAX_CACHE_ENTRIES:
        _code_infos.clear()
    _code_infos[id(code)] = info = _CodeInfo(code)
    return info


def is_immutable(value: object) -> bool:
    """Whether the identity of `value`, which a guard has visited, determines its part of a key."""
    return id(value) in _constants or type(value) in _IMMUTABLE_TYPES


def get_positional_defaults(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    return dict(zip(code.co_varnames[: code.co_argcount][-len(defaults) :], defaults, strict=False))


def _is_pure_library_member(value: Any) -> bool:
    """Whether a module, class or function is immutable and depends only on its arguments."""
    module, package = get_module_name(value), get_package_name(value)
    if package == "tilecore" or module in _PURE_MODULES:
        return True
    if isinstance(value, ModuleType):
        return False
    name = getattr(value, "__name__", "")
    if package == "torch":
        return name in ARRAY_FUNCTIONS or name in _PURE_TORCH_NAMES
    if package == "numpy":
        return not module.startswith("numpy.random") and name not in _IMPURE_NAMES
    if module == "builtins":
        return name not in _IMPURE_NAMES
    return (module, name) == ("_warnings", "warn")


def _is_write_only(method: Any) -> bool:
    """Whether a bound method only records its arguments, which cannot affect a trace."""
    name = getattr(method, "__name__", "")
    if get_module_name(method) == "logging":
        return name in ("debug", "info", "warning", "error")
    return name == "append" and type(method.__self__) is list


class Guard:
    """The state that a function can read, at one point in time."""

    __slots__ = (
        "_indices", "_key_items", "_visited", "arguments", "function", "includes_sizes", "key",
        "tensors",
    )  # fmt: skip

    def __init__(
        self,
        function: Any,
        arguments: Mapping[str, Any],
        tensors: Sequence[Any] = (),
        includes_sizes: bool = True,
    ) -> None:
        """`arguments` has the constant arguments. `tensors` starts the list of tensors found.

        Without `includes_sizes`, the key has only the rank of each PyTorch tensor.
        """
        self.includes_sizes = includes_sizes
        self.function, self.arguments = function, arguments
        self.tensors = list(tensors)
        self._key_items: list[Any] = []
        self._indices: dict[int, int] = {}
        # Keeps the results of properties alive, so that `_indices` sees no address twice.
        self._visited: list[Any] = []
        self.key: Key | None
        """None if the function must be traced at every call."""
        try:
            if type(function) is FunctionType:
                self._add_function(function, arguments)
            else:
                self._add(function)
            self.key = tuple(self._key_items)
        except (_UnguardableError, RecursionError):
            self.key = None

    def _add(self, value: Any) -> None:
        cls = type(value)
        if (address := id(value)) in _constants:
            self._key_items.append(address)
        elif cls in SCALAR_TYPES:
            self._key_items += cls, value
        elif cls in _tensor_types:
            shape = value.shape if self.includes_sizes else value.ndim
            self._key_items += cls, value.dtype, shape, append_unique(self.tensors, value)
            if value.__dict__:
                self._add(value.__dict__)
        elif cls is float:
            self._key_items += (
                cls,
                value.hex(),
            )  # Distinguishes -0.0 from 0.0, and makes NaN equal to itself.
        elif address in self._indices:
            self._key_items += "alias", self._indices[address]
        elif len(self._visited) >= _MAX_OBJECT_COUNT:
            raise _UnguardableError
        else:
            self._indices[address] = len(self._visited)
            self._visited.append(value)
            self._add_object(value)

    def _add_all(self, tag: object, values: Iterable[Any]) -> None:
        items = tuple(values)
        if len(items) > _MAX_OBJECT_COUNT:
            raise _UnguardableError
        self._key_items += tag, len(items)
        for item in items:
            self._add(item)

    def _add_constant(self, value: Any) -> None:
        del self._indices[id(self._visited.pop())]
        _constants[id(value)] = value
        self._key_items.append(id(value))

    def _add_function(self, function: Any, arguments: Mapping[str, Any]) -> None:
        code, key_items = function.__code__, self._key_items
        info = _code_infos.get(id(code)) or _create_code_info(code)
        if info.has_impure_import:
            raise _UnguardableError
        key_items.append(info)
        values = info.read_globals(function.__globals__)
        if (cached := info.immutable_globals) and all(map(operator.is_, values, cached[0])):
            key_items += cached[1]
        else:
            start = len(key_items)
            for value in values:
                self._add(value)
            if all(map(is_immutable, values)):
                info.immutable_globals = values, key_items[start:]
        for index, getter in info.cells:
            try:
                value = function.__closure__[index].cell_contents
                if getter:
                    value = getter(value)
            except Exception as error:
                value = type(error)
            self._add(value)
        if function.__defaults__:
            self._add_arguments(info, get_positional_defaults(function))
        if function.__kwdefaults__:
            self._add_arguments(info, function.__kwdefaults__)
        if arguments:
            self._add_arguments(info, arguments)
        key_items.append("end")

    def _add_arguments(self, info: _CodeInfo, arguments: Mapping[str, Any]) -> None:
        for name, argument in arguments.items():
            if type(argument) in SCALAR_TYPES:
                self._key_items += name, type(argument), argument
                continue
            self._key_items.append(name)
            for getter in info.variables.get(name, ()):
                try:
                    value = getter(argument) if getter else argument
                except Exception as error:
                    value = type(error)
                self._add(value)

    def _add_object(self, value: Any) -> None:
        cls = type(value)
        if cls is FunctionType:
            self._add_python_function(value)
        elif cls in (tuple, list):
            self._add_all(cls, value)
        elif cls is DType or (get_package_name(cls), cls.__name__) in (
            ("numpy", "ufunc"),
            ("torch", "dtype"),
        ):
            self._add_constant(value)
        elif cls is MethodType or (
            cls is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None)
        ):
            self._add_method(value)
        elif cls in (WrapperDescriptorType, MethodDescriptorType):
            self._add_all(cls, [value.__objclass__, value.__name__])
        elif isinstance(value, type) and not is_from_library(value):
            self._add_class(value)
        elif isinstance(value, type | ModuleType | BuiltinFunctionType) or (
            cls.__name__ == "_ArrayFunctionDispatcher"
        ):
            if not _is_pure_library_member(value):
                raise _UnguardableError
            self._add_constant(value)
        elif is_array(value):
            self._add_array(value)
        else:
            self._add_instance(value)

    def _add_python_function(self, function: FunctionType) -> None:
        if not is_from_library(function):
            self._add_function(function, {})
            if vars(function):
                self._add(vars(function))
        elif (get_module_name(function), function.__name__) in _MASK_COMBINATORS:
            self._add_function(function, {})
        elif not _is_pure_library_member(function):
            raise _UnguardableError
        elif function.__closure__ and get_package_name(function) not in ("tilecore", "torch"):
            # A wrapper, such as the result of `contextlib.contextmanager`.
            self._add_all(function.__code__, inspect.getclosurevars(function).nonlocals.values())
        else:
            self._add_constant(function)

    def _add_method(self, method: Any) -> None:
        if _is_write_only(method):
            self._key_items += "write", id(method.__self__)
        elif type(method) is BuiltinFunctionType:
            self._add_all(BuiltinFunctionType, [method.__name__, method.__self__])
        elif type(function := method.__func__) is FunctionType and not is_from_library(function):
            code = function.__code__
            if code.co_argcount and "__class__" not in code.co_freevars:
                self._add_function(function, {code.co_varnames[0]: method.__self__})
            else:
                self._add_all(MethodType, [function, method.__self__])
        else:
            self._add_all(MethodType, [function, method.__self__])

    def _add_class(self, cls: type) -> None:
        attributes = _get_class_attributes(cls)
        self._key_items.append(cls)
        self._add_all(tuple(attributes), [*attributes.values(), *cls.__bases__, type(cls)])

    def _add_array(self, array: Any) -> None:
        cls, torch = type(array), sys.modules.get("torch")
        if torch and cls in (torch.Tensor, torch.nn.Parameter):
            _tensor_types.add(cls)
            del self._indices[id(self._visited.pop())]
            self._add(array)
        elif (
            cls is not getattr(sys.modules.get("numpy"), "ndarray", None)
            or array.nbytes > _MAX_ARRAY_BYTES
            or array.dtype.hasobject
        ):
            raise _UnguardableError
        else:
            # NumPy has no hook that reports reads, so the elements are part of the key.
            self._key_items += cls, array.dtype, array.shape, array.strides, array.tobytes()
            self._key_items.append(append_unique(self.tensors, array))

    def _add_instance(self, value: Any) -> None:
        cls, numpy = type(value), sys.modules.get("numpy")
        base = get_native_base(cls)
        if numpy and isinstance(value, numpy.generic):
            self._key_items += cls, value.tobytes()
        elif base in (complex, range) or (numpy and isinstance(value, numpy.dtype)):
            self._key_items += cls, repr(value)
        elif get_package_name(cls) == "tilecore" and hasattr(value, "__wrapped__"):
            self._add_all(cls, [value.__wrapped__])
        elif cls is _LRU_CACHE_TYPE:
            self._add_all(cls, [value.__wrapped__, value.cache_info().misses])
        elif cls is functools.partial:
            self._add_all(cls, [value.func, value.args, value.keywords])
        elif cls in (staticmethod, classmethod):
            self._add_all(cls, [value.__func__])
        elif cls is property:
            self._add_all(cls, [value.fget, value.fset])
        elif cls is slice:
            self._add_all(cls, [value.start, value.stop, value.step])
        elif isinstance(value, enum.Enum):
            self._add_enum_member(value)
        else:
            self._add_all(cls, [cls, *_list_native_state(value, base), *_list_attributes(value)])

    def _add_enum_member(self, member: enum.Enum) -> None:
        cls = type(member)
        classes = [base for base in cls.__mro__ if not is_from_library(base)]
        if type(member.value) in SCALAR_TYPES and not any(map(_get_class_attributes, classes)):
            self._add_constant(member)
        else:
            self._add_all(cls, [cls, member.name, member.value])

    def covers_object(self, value: object) -> bool:
        """Whether the key describes all of the contents of `value`."""
        return id(value) in self._indices

    def list_attribute_names(self) -> set[str]:
        """Returns the names of the attributes that the guarded functions load."""
        codes = [part.code for part in self._key_items if isinstance(part, _CodeInfo)]
        return {name for code in codes for r in find_references(code) for name in r.attributes}

    def trace(self, build: Callable[[], T]) -> tuple[T, Reusability]:
        """Returns `build()`, and which later calls would give the same result."""
        if self.key is None:
            return build(), Reusability.NEVER
        with contextlib.ExitStack() as stack:
            tensor_reads: list[str] = []
            if any(type(tensor) in _tensor_types for tensor in self.tensors):
                stack.enter_context(_hooks.get_torch_support().record_tensor_reads(tensor_reads))
            result = build()
        # A function that changes the state that it reads has to run at every call.
        current = Guard(self.function, self.arguments, self.tensors, self.includes_sizes)
        if current.key != self.key or set(tensor_reads) - _TYPE_ATTRIBUTES - _SIZE_ATTRIBUTES:
            return result, Reusability.NEVER
        reads_sizes = not _SIZE_ATTRIBUTES.isdisjoint(tensor_reads)
        return result, Reusability.EQUAL_SIZES if reads_sizes else Reusability.ALL_SIZES


def _get_class_attributes(cls: type) -> dict[str, Any]:
    is_enum = issubclass(cls, enum.Enum)
    return {
        name: value
        for name, value in vars(cls).items()
        if name not in _IGNORED_CLASS_ATTRIBUTES
        and not isinstance(value, GetSetDescriptorType | MemberDescriptorType)
        and type(value).__name__ != "_tuplegetter"
        and not (is_enum and (name[0] == "_" or isinstance(value, enum.Enum | enum.property)))
    }


def _list_native_state(value: Any, base: type) -> list[Any]:
    """Returns the state that `value` inherits from `base`, a class implemented in C."""
    if base in (object, SimpleNamespace):
        return []
    if issubclass(base, _COLLECTION_TYPES):
        return [tuple(base.__iter__(value))]
    if base in _MAPPING_TYPES:
        factory = value.default_factory if base is defaultdict else None
        return [tuple(value), tuple(value.values()), factory]
    if base in (int, float, str):
        return [base.__repr__(value)]
    raise _UnguardableError


def _list_attributes(value: Any) -> list[Any]:
    attributes = dict(getattr(value, "__dict__", {}))
    for name, slot in list_slots(type(value)):
        with contextlib.suppress(AttributeError):
            attributes[name] = slot.__get__(value)
    return [*attributes, *attributes.values()]


def append_unique(values: list[Any], value: Any) -> int:
    """Appends `value` unless it is present, and returns its index. Compares by identity."""
    for index, existing in enumerate(values):
        if existing is value:
            return index
    values.append(value)
    return len(values) - 1


class TraceCache(Generic[T]):
    """Traces, by a key that includes the key of their guard."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, T] = {}

    def add(self, key: Hashable, trace: T) -> None:
        if len(self.entries) >= _MAX_CACHE_ENTRIES:
            self.entries.clear()
        self.entries[key] = trace
