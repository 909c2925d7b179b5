"""Runs Triton and Gluon kernels on the simulator, for any target and with no GPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilecore._runtime.devices import check_target, create_simulator, forward_output, simulation
from tilecore._runtime.timeline import Timeline, open_model, take_timeline
from tilecore.triton._arrays import wrap_array
from tilecore.triton._compiler import compile_configurations
from tilecore.triton._launcher import launch_kernel

__all__ = ["Run", "compile", "predict_timeline", "run", "wrap_array"]

Grid = Sequence[int] | Callable[[Mapping[str, Any]], Sequence[int]]


class Run(NamedTuple):
    """A simulated launch."""

    kernel: Any
    """Triton's `CompiledKernel`."""
    output: str
    """What the kernel printed."""
    statistics: str
    """The simulator's counters, as `kernel-run --stats` prints them."""


def compile(kernel: Any, /, *args: Any, target: str | None = None, **keywords: Any) -> Any:
    """Returns the `CompiledKernel` that `run` would launch."""
    return next(compile_configurations(kernel, args, keywords, check_target(target))).compiled


def run(kernel: Any, grid: Grid, /, *args: Any, target: str | None = None, **keywords: Any) -> Run:
    """Simulates `kernel[grid](*args, **keywords)`, and writes the results to the arguments.

    Arrays are NumPy's, or PyTorch's on the CPU. An autotuned kernel runs its first configuration
    that fits `target`. `tilecore.simulator` sets the simulator's options. What the kernel prints
    also goes to `sys.stdout`.
    """
    configuration = next(compile_configurations(kernel, args, keywords, check_target(target)))
    simulator = create_simulator(simulation.get())
    with forward_output(simulator) as output:
        launch_kernel(simulator, configuration, grid)
    return Run(configuration.compiled, output.getvalue(), simulator.format_statistics())


def predict_timeline(
    kernel: Any,
    grid: Grid,
    /,
    *args: Any,
    target: str | None = None,
    chip: str | None = None,
    **keywords: Any,
) -> Timeline:
    """Returns the modelled timeline of `kernel[grid](*args, **keywords)`, and writes no argument.

    For an autotuned kernel, it is that of the configuration with the least modelled time.
    `target`, `chip` and the arrays are as in `tilecore.predict_timeline`.
    """
    model, timelines = open_model(target, chip), []
    for configuration in compile_configurations(kernel, args, keywords, model.target):
        launch_kernel(model.processor, configuration, grid)
        timelines.append(take_timeline(model))
    return min(timelines, key=lambda timeline: timeline.time_us)
