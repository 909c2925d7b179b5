"""Selects the device of a call: a GPU or the simulator."""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from tilecore import _native
from tilecore._errors import DeviceError, Report, SimulationError
from tilecore._language.types import to_integer

TARGETS = {target.name: target for target in _native.get_targets()}
DEFAULT_SIMULATED_TARGET = "sm_100a"


class MemoryLocation(NamedTuple):
    """The device whose memory holds an array."""

    kind: str
    """"cpu", "cuda" or "rocm"."""
    ordinal: int = 0

    def __str__(self) -> str:
        return "the host" if self == HOST else f"{self.kind}:{self.ordinal}"


HOST = MemoryLocation("cpu")


class SimulatorSettings(NamedTuple):
    seed: int = 0
    strict: bool = False
    multiprocessors: int = 4
    all_reports: bool = False
    launch_directory: str | None = None


simulation = ContextVar("simulation", default=SimulatorSettings())  # noqa: B039 (it is immutable)


@contextlib.contextmanager
def simulator(
    *,
    seed: int = 0,
    strict: bool = False,
    multiprocessors: int = 4,
    all_reports: bool = False,
    launch_directory: str | os.PathLike[str] | None = None,
) -> Iterator[None]:
    """Sets how calls on host arrays are simulated, for the body of a `with`.

    Args:
        seed: Selects the order of warps and of asynchronous completions.
        strict: Also reports the missing fences that current hardware tolerates.
        all_reports: Continues after a fault where possible, so that the `SimulationError` lists
            every report of its launch.
        launch_directory: Where to save each launch as a launch case.
    """
    if not 0 <= to_integer(seed, "seed") < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, not {seed}")
    if not 1 <= to_integer(multiprocessors, "multiprocessors") <= 1024:
        raise ValueError(f"multiprocessors must be from 1 to 1024, not {multiprocessors}")
    directory = None if launch_directory is None else os.path.abspath(launch_directory)
    settings = SimulatorSettings(seed, bool(strict), multiprocessors, bool(all_reports), directory)
    token = simulation.set(settings)
    try:
        yield
    finally:
        simulation.reset(token)


class Device(NamedTuple):
    processor: _native.Processor
    target: str
    is_simulator: bool


@contextlib.contextmanager
def translate_errors(device: Device) -> Iterator[None]:
    """Raises the errors of `device` as the package's exceptions."""
    try:
        yield
    except _native.Error as error:
        if not device.is_simulator:
            raise DeviceError(str(error)) from None
        translated = SimulationError(str(error))
        translated.reports = [Report(*report) for report in getattr(error, "reports", ())]
        raise translated from None


@contextlib.contextmanager
def forward_output(processor: _native.Processor) -> Iterator[io.StringIO]:
    """Writes what simulated kernels print to stdout, to the buffer, and to a `SimulationError`."""
    buffer = io.StringIO()
    try:
        yield buffer
    except SimulationError as error:
        error.output = processor.take_output()
        buffer.write(error.output)
        raise
    finally:
        buffer.write(processor.take_output())
        sys.stdout.write(buffer.getvalue())


def create_simulator(settings: SimulatorSettings) -> _native.Processor:
    processor = _native.Processor.open_simulator(
        settings.seed, settings.strict, settings.multiprocessors, settings.all_reports
    )
    if settings.launch_directory is not None:
        processor.record_launches(settings.launch_directory)
    return processor


_open_simulator = functools.lru_cache(maxsize=16)(create_simulator)


@functools.cache
def _open_gpu(location: MemoryLocation) -> _native.Processor:
    """Opens the GPU once for all targets, as each opening creates a memory pool."""
    error_message = ""
    # The table lists each vendor's newest targets first, and later GPUs run the oldest one's PTX.
    for name, target in reversed(TARGETS.items()):
        if target.is_amd == (location.kind == "rocm"):
            try:
                return _native.Processor.open_gpu(name, location.ordinal)
            except _native.Error as error:
                error_message = error_message or str(error)
    raise DeviceError(f"TileCore has no target for {location}: {error_message}")


@functools.cache
def _find_native_target(location: MemoryLocation) -> str:
    """Returns the compatible target with the most shared memory, and the newest of those."""
    gpu = _open_gpu(location)
    candidates = [
        target
        for name, target in TARGETS.items()
        if gpu.can_run(name) and target.shared_bytes <= gpu.max_shared_bytes
    ]
    if not candidates:
        raise DeviceError(
            f"TileCore has no target for {location}: the {gpu.name} has only "
            f"{gpu.max_shared_bytes} bytes of shared memory for a block"
        )
    return max(candidates, key=lambda target: target.shared_bytes).name


def check_target(target: object) -> str:
    """Returns the name `target`, or the simulator's default for None."""
    if target is not None and (not isinstance(target, str) or target not in TARGETS):
        raise ValueError(f"target must be one of {', '.join(TARGETS)}, not {target!r}")
    return target or DEFAULT_SIMULATED_TARGET


def choose_device(location: MemoryLocation, target: object) -> Device:
    name = check_target(target)
    if location == HOST:
        return Device(_open_simulator(simulation.get()), name, True)
    gpu = _open_gpu(location)
    if target is None:
        return Device(gpu, _find_native_target(location), False)
    if not gpu.can_run(name):
        raise ValueError(
            f"target is {name}, but the arrays are on {location}: the {gpu.name} "
            f"cannot run code for {name}; its own target is {_find_native_target(location)}"
        )
    return Device(gpu, name, False)
