"""Compiles a kernel through Triton's own JIT, so that it is specialized as it is on a GPU."""

import contextlib
import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError

from tilecore._runtime.devices import TARGETS
from tilecore.triton._arrays import convert_argument

_TMEM_COLUMNS = 512
# Triton has one active driver for all threads.
_driver_lock = threading.RLock()


class Configuration(NamedTuple):
    """A compiled kernel, and the arguments to launch it with."""

    target: str
    compiled: Any
    arguments: dict[str, Any]
    """By name, as the caller gave them, with the constants and the defaults."""
    converted: dict[str, Any]
    """The same after `convert_argument`."""


class _OfflineDriver:
    """The part of a Triton driver that compiling requires."""

    def __init__(self, target: str) -> None:
        self.target = target

    def get_current_target(self) -> Any:
        if TARGETS[self.target].is_amd:
            return GPUTarget("hip", self.target, 64 if self.target.startswith("gfx9") else 32)
        return GPUTarget("cuda", int(self.target.removeprefix("sm_").removesuffix("a")), 32)

    def get_current_device(self) -> str:
        """Returns the key under which a kernel caches its compilations, apart from any GPU's."""
        return f"tilecore:{self.target}"

    def get_current_stream(self, device: str) -> int:
        return 0


@contextlib.contextmanager
def _activate_driver(target: str) -> Iterator[None]:
    with _driver_lock:
        # The property `active` raises on a machine without a GPU.
        previous = triton.runtime.driver._active
        triton.runtime.driver.set_active(_OfflineDriver(target))
        try:
            yield
        finally:
            triton.runtime.driver.set_active(previous)


def _expand_decorators(
    kernel: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Yields the `JITFunction` and its keywords, for each configuration of `triton.autotune`."""
    if isinstance(kernel, triton.JITFunction):
        yield kernel, keywords
        return
    if not isinstance(kernel, triton.runtime.Autotuner | triton.runtime.Heuristics):
        raise TypeError(f"kernel must be a @triton.jit or @gluon.jit function, not {kernel!r}")
    positional = dict(zip(kernel.arg_names, args, strict=False))
    if isinstance(kernel, triton.runtime.Heuristics):
        keywords = dict(keywords)
        for name, heuristic in kernel.values.items():
            keywords[name] = heuristic(positional | keywords)
        yield from _expand_decorators(kernel.fn, args, keywords)
        return
    # The original keeps its state for the user's GPU.
    tuner = copy.copy(kernel)
    tuner.nargs = positional
    for config in tuner.prune_configs(dict(keywords)):
        config_keywords = dict(**keywords, **config.all_kwargs())
        if config.pre_hook:
            config.pre_hook(positional | config_keywords)
        yield from _expand_decorators(kernel.fn, args, config_keywords)


def _compile_function(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any], target: str
) -> Configuration:
    options = {name: x for name, x in keywords.items() if name not in function.arg_names}
    named = {name: x for name, x in keywords.items() if name not in options}
    try:
        bound = function.signature.bind(*args, **named)
    except TypeError as error:
        raise TypeError(f"{function.__name__}: {error}") from None
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    converted = {name: convert_argument(name, value) for name, value in arguments.items()}
    bound.arguments.update(converted)
    with _activate_driver(target):
        compiled = function.run(*bound.args, grid=None, warmup=True, **bound.kwargs, **options)
    if (shared_bytes := compiled.metadata.shared) > TARGETS[target].shared_bytes:
        raise OutOfResources(shared_bytes, TARGETS[target].shared_bytes, "shared memory")
    if (columns := getattr(compiled.metadata, "tmem_size", None) or 0) > _TMEM_COLUMNS:
        raise OutOfResources(columns, _TMEM_COLUMNS, "tensor memory")
    return Configuration(target, compiled, arguments, converted)


def compile_configurations(
    kernel: Any, args: Sequence[Any], keywords: Mapping[str, Any], target: str
) -> Iterator[Configuration]:
    """Yields each configuration that Triton's autotuner would time, and raises if there is none.

    A configuration's hook may modify the arguments, so each is valid only until the next.
    """
    last_error: Exception = ValueError(f"{kernel!r} has no configuration left after pruning")
    has_configuration = False
    for function, function_keywords in _expand_decorators(kernel, args, keywords):
        try:
            configuration = _compile_function(function, args, function_keywords, target)
        except (OutOfResources, CompileTimeAssertionFailure, PTXASError) as error:
            last_error = error
        else:
            has_configuration = True
            yield configuration
    if not has_configuration:
        raise last_error
