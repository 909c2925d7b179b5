"""`@tilecore.kernel`: traces a user's function into a host function of the tile dialect."""

import functools
import inspect
import re
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

from tilecore import _hooks
from tilecore._language import ir
from tilecore._language.guard_cache import GuardCache
from tilecore._language.guards import Guard, Key, Reusability, TraceCache
from tilecore._language.host_floats import sink_float_arithmetic
from tilecore._language.intervals import Interval, get_limits, is_integer
from tilecore._language.ir import Block, Origin
from tilecore._language.promotion import is_outside_f32
from tilecore._language.python_numbers import KernelTrace, set_origin
from tilecore._language.rewrite import rewrite
from tilecore._language.snapshot import Snapshot
from tilecore._language.statements import ControlState
from tilecore._language.types import MAX_RANK, MAX_SIZE, DType, ViewType, e4m3, e8m0, f64
from tilecore._language.views import View
from tilecore._language.widening import IntegerWidths
from tilecore._ops.formats import ATOM_BYTES
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Job, Launch, Operation, Scalar
from tilecore._runtime.dispatch import compile, dispatch
from tilecore._runtime.program import Program

Constants = tuple[tuple[str, Any], ...]
# The constants that were passed, and the key of the kernel's guard.
Options = tuple[Constants, Key | None]
# The type and the origin of each positional argument, or None for one that is None.
Types = tuple[tuple[DType | ViewType, Origin] | None, ...]
Operands = list[Array | Scalar | None]


class _TracedFunction:
    """A kernel's trace for one set of argument types."""

    def __init__(self, name: str, body: Block, returns_tuple: bool) -> None:
        self.name, self.body, self.returns_tuple = name, body, returns_tuple
        self.used_dtypes = ir.get_trace().used_dtypes
        self.is_reusable = False
        inputs = {}
        self.input_indices: list[tuple[int, int | None]] = []
        """The argument index of each size and integer that the function uses, and the dimension."""
        for index, argument in enumerate(body.arguments):
            is_view = isinstance(argument, View)
            for dim, value in enumerate(argument.shape) if is_view else [(None, argument)]:
                if isinstance(value, ir.Value) and value.is_used and is_integer(value):
                    limits = Interval(0, MAX_SIZE) if is_view else get_limits(argument.type)
                    inputs[value.name] = limits
                    self.input_indices.append((index, dim))
        self.widths = IntegerWidths(body, inputs)
        self.mlir = self._format(body)

    def _format(self, body: Block) -> str:
        symbol = re.sub(r"^\d|\W", "_", self.name, flags=re.ASCII)
        return ir.format_function(symbol, sink_float_arithmetic(body))

    @functools.cached_property
    def widened_mlir(self) -> str:
        return self._format(self.widths.create_widened_body())

    def create_job(self, arguments: Sequence[Any]) -> Job:
        inputs = [
            arguments[index].value if dim is None else arguments[index].shape[dim]
            for index, dim in self.input_indices
        ]
        mlir = self.widened_mlir if self.widths.requires_widening(inputs) else self.mlir
        results = self.body.operations[-1].operands
        dtypes = [view.dtype for view in results if isinstance(view, View)]
        return Job(mlir, arguments, None, self.returns_tuple, result_dtypes=dtypes)


class Gradient(NamedTuple):
    """The arguments of `Kernel.register_autograd`."""

    backward: Callable[..., Any]
    setup_context: Callable[..., object] | None


class Kernel(Operation):
    """A function that runs on a GPU, or on the simulator for host arrays.

    Positional parameters are arrays, numbers, booleans or None. Keyword-only parameters are
    constants, and each set of their values is compiled once. A call also takes `target`.
    """

    by_id: ClassVar["weakref.WeakValueDictionary[int, Kernel]"] = weakref.WeakValueDictionary()

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"tilecore.kernel takes a Python function, not {function!r}")
        functools.update_wrapper(self, function)
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters
        if "target" in parameters or any(
            p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values()
        ):
            raise TypeError(
                f"{function.__name__} cannot have *args, **keywords or a parameter 'target'"
            )
        self.name = function.__name__
        self.positional = [name for name, p in parameters.items() if p.kind != p.KEYWORD_ONLY]
        self._positional_names = frozenset(self.positional)
        self.function = function
        self._rewritten = rewrite(function)  # Reads the source now, before its file can change.
        self.id = id(self)
        self.gradient: Gradient | None = None
        self._traces: TraceCache[_TracedFunction] = TraceCache()
        self._guard_cache = GuardCache(function)
        Kernel.by_id[self.id] = self

    def __repr__(self) -> str:
        return f"<tilecore.kernel {self.name}{self.signature}>"

    def __call__(self, *args: Any, target: str | None = None, **constants: Any) -> Any:
        if ir.is_tracing():
            return self._inline(args, constants)
        if len(args) != len(self.positional) or (
            constants and not self._positional_names.isdisjoint(constants)
        ):
            bound = self.signature.bind(*args, **constants)
            constants = {name: constants[name] for name in constants if name not in self.positional}
            bound.apply_defaults()
            args = bound.args
        return dispatch(self, self.make_options(constants), args, target)

    def register_autograd(
        self, backward: Callable[..., Any], /, *, setup_context: Callable[..., object] | None = None
    ) -> Callable[..., Any]:
        """Gives the kernel a gradient in PyTorch, as `torch.library.register_autograd` does.

        Args:
            backward: `(ctx, *output_gradients)` to a gradient or None for each positional
                parameter. `ctx.target` is the call's `target`. It is returned, for use as a
                decorator.
            setup_context: Takes `(ctx, inputs, output)` after the call, and saves what `backward`
                needs. If it has a parameter `keyword_only_inputs`, that gets the constants.
        """
        if not callable(backward) or not (setup_context is None or callable(setup_context)):
            raise TypeError(
                f"backward and setup_context must be functions, not {backward!r} and "
                f"{setup_context!r}"
            )
        self.gradient = Gradient(backward, setup_context)
        return backward

    def _inline(self, args: Sequence[Any], constants: Mapping[str, Any]) -> Any:
        # `rewrite` handles a replaced `__code__`, but `torch.compile` cannot trace it.
        function = rewrite(self.function) if ir.get_trace().has_frames else self._rewritten
        try:
            return function(*args, **constants)
        except TypeError as error:
            if function is self.function and self.name != "<lambda>":
                error.add_note(
                    f"The source of {self.name} is missing, or has changed since its import, so "
                    "its loops and branches take only constants."
                )
            raise

    def make_options(self, constants: Mapping[str, Any]) -> Options:
        # Under `torch.compile`, `_torch` evaluates the guard once the graph is being built.
        key = None if _hooks.is_under_torch_compile() else self._guard_cache.get_key(constants)
        return tuple(constants.items()), key

    def create_guard(self, constants: Mapping[str, Any]) -> Guard:
        return Guard(self.function, constants)

    def compile(self, *args: Any, **keywords: Any) -> Program:
        """Returns the program that this call would run, without launching it."""
        return compile(self, *args, **keywords)

    def get_argument_names(self, options: Options, count: int) -> list[str]:
        return self.positional

    def apply_choice(self, options: Options, choice: Mapping[str, Any]) -> Options:
        return self.make_options({**dict(options[0]), **choice})

    def get_explicit_keywords(self, options: Options) -> list[str]:
        return [name for name, _ in options[0]]

    def prepare(self, call: Call, options: Options) -> Job:
        for name, value in options[0]:
            try:
                hash(value)
            except TypeError:
                raise TypeError(
                    f"the constant {name} must be hashable, not {type(value).__name__}"
                ) from None
        operands = [
            None if argument is None else self._get_operand(call, index)
            for index, argument in enumerate(call.request.arguments)
        ]
        operands = _widen_scalars(operands, [x.dtype for x in operands if x is not None])
        types = _get_types(operands)
        traced, guard_key = self._get_trace(types, options[0], call.device.target)
        operands = _widen_scalars(operands, traced.used_dtypes)
        if (widened_types := _get_types(operands)) != types:
            traced, guard_key = self._get_trace(widened_types, options[0], call.device.target)
        job = traced.create_job([x for x in operands if x is not None])
        return job._replace(is_reusable=traced.is_reusable and guard_key == options[1])

    def _get_trace(
        self, types: Types, constants: Constants, target: str
    ) -> tuple[_TracedFunction, Key | None]:
        """Returns the current trace, and the key of its guard."""
        guard = self.create_guard(dict(constants))
        key = types, target, constants, guard.key
        if (traced := self._traces.entries.get(key)) is None:
            traced, reusability = guard.trace(lambda: self._trace(types, guard.arguments, target))
            traced.is_reusable = reusability != Reusability.NEVER
            if traced.is_reusable:
                self._traces.add(key, traced)
        return traced, guard.key

    def create_staleness_check(self, launch: Launch) -> Callable[[], bool]:
        """Returns a predicate for whether the call of `launch` would now trace differently."""
        request, operands = launch.call.request, iter(launch.job.arguments)
        types = _get_types([None if x is None else next(operands) for x in request.arguments])
        constants, target, mlir = request.options[0], launch.call.device.target, launch.job.mlir

        # The predicate lives as long as the graph, so it must not keep the tensors alive.
        arguments = [
            replace(x, owner=None) if isinstance(x, Array) else x for x in launch.job.arguments
        ]

        def is_stale() -> bool:
            try:
                return (
                    self._get_trace(types, constants, target)[0].create_job(arguments).mlir != mlir
                )
            except Exception:  # The next compilation reports it.
                return True

        return is_stale

    @staticmethod
    def _get_operand(call: Call, index: int) -> Array | Scalar:
        if index not in call.arrays:
            scalar = call.get_scalar(index)
            needs_f64 = scalar.wide_dtype == f64 and is_outside_f32(scalar.value)
            return scalar._replace(dtype=f64) if needs_f64 else scalar
        array = call.get_array(index)
        if not 1 <= len(array.shape) <= MAX_RANK:
            raise ValueError(
                f"{array.name} must have 1 to {MAX_RANK} dimensions, not {len(array.shape)}"
            )
        return call.ensure_addressable(array)

    def _trace(self, types: Types, constants: Mapping[str, Any], target: str) -> _TracedFunction:
        def build() -> _TracedFunction:
            with Block([type for type, _ in parameters]) as body:
                for argument, (_, origin) in zip(body.arguments, parameters, strict=True):
                    set_origin(argument, origin, has_python_type=origin != Origin.ARRAY)
                values = (v.query_shape() if isinstance(v, View) else v for v in body.arguments)
                returned = self._inline([next(values) if t else None for t in types], constants)
                is_tuple = isinstance(returned, tuple | list)
                results = returned if is_tuple else [] if returned is None else [returned]
                if not all(isinstance(result, View) for result in results):
                    raise TypeError(
                        f"{self.name} can return only arrays from tilecore.empty, not {returned!r}"
                    )
                ir.emit("func.return", results)
            return _TracedFunction(self.name, body, is_tuple)

        parameters = list(filter(None, types))
        trace = KernelTrace(self.function, target=target)
        trace.used_dtypes = {x if isinstance(x, DType) else x.dtype for x, _ in parameters}
        trace.control = ControlState(
            Snapshot().add((self.function, *constants.values()), self.name)
        )
        return trace.run(build)


def _widen_scalars(operands: Operands, used_dtypes: Collection[DType]) -> Operands:
    """Gives scalars their 64-bit type if the kernel uses that type."""
    return [
        x._replace(dtype=x.wide_dtype)
        if isinstance(x, Scalar) and x.wide_dtype and x.wide_dtype in used_dtypes
        else x
        for x in operands
    ]


def _get_type(operand: Array | Scalar) -> tuple[DType | ViewType, Origin]:
    if isinstance(operand, Scalar):
        return operand.dtype, Origin.ARRAY if operand.is_numpy_scalar else Origin.ARGUMENT
    # The ops that read scale atoms need their size in the type.
    holds_atoms = operand.dtype in (e8m0, e4m3) and operand.shape[2:] == (ATOM_BYTES,)
    shape = (None, None, ATOM_BYTES) if holds_atoms else (None,) * len(operand.shape)
    return ViewType(shape, operand.dtype, operand.find_contiguous_dim() or 0), Origin.ARRAY


def _get_types(operands: Sequence[Array | Scalar | None]) -> Types:
    return tuple(None if operand is None else _get_type(operand) for operand in operands)


def get_target() -> str:
    """Returns the target that the kernel is being traced for, such as "sm_90a"."""
    if not (target := ir.get_trace().target):
        raise RuntimeError("get_target can be called only in a @tilecore.kernel")
    return target


def kernel(function: Callable[..., Any]) -> Kernel:
    """Decorates a function as a `Kernel`. A call from another kernel is inlined."""
    return Kernel(function)
