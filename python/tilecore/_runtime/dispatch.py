"""Dispatches a public function to its launch, and records calls for the native fast path."""

import ast
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tilecore import _hooks, _native
from tilecore._runtime import cache
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Launch, Operation, Request
from tilecore._runtime.devices import Device, simulation
from tilecore._runtime.program import Program
from tilecore._runtime.recording import SymbolicCall, create_recording
from tilecore._runtime.symbols import ShapeTrace

is_describing = ContextVar("is_describing", default=False)
recordings = _native.Recordings(simulation, is_describing)


def dispatch(
    operation: Operation, options: Any, arguments: tuple[Any, ...], target: str | None
) -> Any:
    """The entry point of every public operation."""
    # `_hooks.is_under_torch_compile` is inlined, as this is on the path of every call.
    if (torch := sys.modules.get("torch")) is not None:
        if torch.compiler.is_dynamo_compiling():
            return _hooks.import_torch_support().dispatch_compiled(
                operation, options, arguments, target
            )
        result = recordings.replay((operation, options, arguments, target))
        if result is not NotImplemented:
            return result
        return _hooks.get_torch_support().dispatch_eager(operation, options, arguments, target)
    if is_describing.get():
        return Request(operation, options, arguments, target)
    return run_call(operation, options, arguments, target)


def run_call(
    operation: Operation, options: Any, arguments: tuple[Any, ...], target: str | None
) -> Any:
    """Runs a call on real arrays, without PyTorch's dispatcher."""
    request = Request(operation, options, arguments, target)
    launch = prepare_tuned(request)
    launch.bind()
    launch.enqueue()
    if launch.job.is_reusable and not launch.call.originals:
        _record_call(request, launch)
    return launch.finish()


def _record_call(request: Request, launch: Launch) -> None:
    if (inputs := recordings.read_inputs(request)) is not None:
        trace = ShapeTrace(inputs)
        symbolic = prepare_tuned(request, lambda request: SymbolicCall(request, trace))
        if recording := create_recording(launch, symbolic):
            recordings.add(request, recording)


def _get_tuning_key(untuned: Launch) -> tuple[object, list[int]]:
    """Returns what identifies the program and the GPU, and the sizes, strides and scalars."""
    call, numbers = untuned.call, []
    for operand in untuned.job.arguments:
        if isinstance(operand, Array):
            numbers += [*operand.shape, *operand.strides]
        else:
            numbers.append(call.get_scalar_bits(operand.argument_index))
    keywords = sorted(call.request.operation.get_explicit_keywords(call.request.options))
    # A GPU must never use a choice that was modelled, so that does not get the chip's name.
    device_name = "simulator" if call.device.is_simulator else call.device.processor.name
    return ("tuning", untuned.program.get_identity(), device_name, keywords), numbers


def _compute_fingerprint(numbers: list[int]) -> int:
    """Returns a hash that a `ShapeProgram` can compute, to recognise the tuned shapes."""
    modulus, fingerprint = 2**31 - 1, 0
    for number in numbers:
        fingerprint = (fingerprint * 1_000_003 + number % modulus) % modulus
    return fingerprint


def store_tuning(untuned: Launch, choice: dict[str, Any]) -> None:
    key, numbers = _get_tuning_key(untuned)
    cache.store_entry((key, numbers), repr(choice).encode())
    cache.add_member(key, _compute_fingerprint(numbers))
    recordings.clear()


def prepare_choice(
    request: Request, choice: dict[str, Any], create_call: Callable[[Request], Call] = Call
) -> Launch:
    options = request.operation.apply_choice(request.options, choice)
    return create_call(request._replace(options=options)).prepare()


def load_tuning(
    untuned: Launch, evaluate: Callable[[Any], int] = lambda number: number
) -> dict[str, Any] | None:
    """Returns the choice that was stored for this call. `evaluate` reads a size or a scalar."""
    key, numbers = _get_tuning_key(untuned)
    numbers = list(map(evaluate, numbers))
    fingerprints = cache.list_members(key)
    is_tuned = fingerprints and _compute_fingerprint(numbers) in fingerprints
    entry = cache.load_entry((key, numbers)) if is_tuned else None
    return ast.literal_eval(entry.decode()) if entry else None


def prepare_tuned(request: Request, create_call: Callable[[Request], Call] = Call) -> Launch:
    launch = create_call(request).prepare()
    choice = load_tuning(launch)
    return launch if choice is None else prepare_choice(request, choice, create_call)


def prepare_on(device: Device, request: Request) -> Launch:
    """Prepares a request on host arrays for `device`, to which `Launch.stage` copies them."""
    return prepare_tuned(request, lambda request: Call(request, device))


def describe_call(
    function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
) -> Request:
    """Returns the request that `function(*args, **keywords)` would dispatch."""
    if not getattr(function, "__module__", "").startswith("tilecore.") and not isinstance(
        function, Operation
    ):
        raise TypeError(
            f"function must be one of TileCore's or a @tilecore.kernel, not {function!r}"
        )
    token = is_describing.set(True)
    try:
        request: Request = function(*args, **keywords)
    finally:
        is_describing.reset(token)
    return request


def compile(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Program:
    """Returns the program that `function(*args, **keywords)` would run, without launching it."""
    launch = prepare_tuned(describe_call(function, args, keywords))
    launch.program.call_sizes = [
        int(size)
        for argument in launch.job.arguments
        if isinstance(argument, Array) or not argument.dtype.is_float
        for size in (argument.shape if isinstance(argument, Array) else [argument.value])
    ]
    try:
        launch.bind()
        variants = launch.select_variants()
    except ValueError:
        # Placeholder arguments, such as one array for an input and an output, select nothing.
        launch.program.build_for(launch.call.device)
    else:
        launch.program.build_variants(launch.call.device, variants)
    return launch.program
