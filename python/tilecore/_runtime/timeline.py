"""Predicts the time of a call with the simulator's timing model."""

import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tilecore import _native
from tilecore._language.types import DType
from tilecore._runtime import dispatch
from tilecore._runtime.arrays import Array, Library
from tilecore._runtime.call import Call, Launch
from tilecore._runtime.devices import HOST, Device, check_target, translate_errors
from tilecore._runtime.timeline_image import render_timeline

CHIPS = tuple(_native.get_chip_names())

# A larger array of bytes is taken for an operand of an MMA, and not for a mask or a table.
_MAX_BYTE_TABLE_SIZE = 1 << 20
# The distance between the addresses that are given to arrays whose memory is not read.
_PLACEHOLDER_STEP = 1 << 56


@dataclass(frozen=True)
class Timeline:
    """The prediction of the timing model for one call. None of its figures is measured.

    A notebook displays it as an image.
    """

    chip: str
    time_us: float
    cycles: float
    tensor_core_utilization: float
    """From 0 to 1."""
    limiting_unit: str
    utilization: dict[str, float]
    """From 0 to 1, by unit."""
    summary: str = field(repr=False)
    chrome_trace: str = field(repr=False)
    """JSON text, with one track for each role and unit."""
    is_modelled: bool = field(default=True, init=False)

    def __str__(self) -> str:
        return self.summary

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the Chrome trace, which Perfetto opens."""
        Path(path).write_text(self.chrome_trace, "utf-8")

    def svg(self) -> str:
        """Renders the tracks of each launch."""
        title = (
            f"Modelled, not measured: {self.time_us:.1f} µs on {self.chip}, tensor cores "
            f"{self.tensor_core_utilization:.0%} busy, limited by {self.limiting_unit}"
        )
        return render_timeline(title, json.loads(self.chrome_trace)["traceEvents"])

    def _repr_svg_(self) -> str:
        return self.svg()


def open_model(target: object, chip: object) -> Device:
    """Returns a new timing model of `chip`. Either argument may be None."""
    if chip is not None and (not isinstance(chip, str) or not chip):
        raise TypeError(f"chip must be a string that is not empty, not {chip!r}")
    try:
        if chip is not None and target is None:
            target = _native.get_chip_target(chip)
        name = check_target(target)
        model = _native.Processor.open_timing_model(chip or _native.get_default_chip(name))
    except _native.Error as error:
        raise ValueError(str(error)) from None
    return Device(model, name, is_simulator=True)


def take_timeline(model: Device) -> Timeline:
    """Returns the timeline of the launches since the previous one."""
    summary, trace = model.processor.take_timeline()
    metadata = json.loads(trace)["metadata"]
    names = "chip", "time_us", "cycles", "tensor_core_utilization", "limiting_unit", "utilization"
    return Timeline(**{name: metadata[name] for name in names}, summary=summary, chrome_trace=trace)


def affects_timing(array: Array) -> bool:
    """Whether the model needs the contents of `array`, as it may hold indices or bounds."""
    if not array.has_contents or not array.dtype_name.startswith(("int", "uint", "bool")):
        return False
    has_bytes = array.dtype_name in ("int8", "uint8", "bool")
    return not has_bytes or math.prod(array.shape) <= _MAX_BYTE_TABLE_SIZE


def _drop_contents(array: Array) -> Array:
    """Gives `array` a distinct address, as meta tensors all have the same."""
    address = (array.index + 1) * _PLACEHOLDER_STEP + array.address % 16
    return replace(array, address=address, has_contents=False)


class ModelledCall(Call):
    """A call that allocates no results, and reads only the arrays that affect its timing."""

    def read_array(self, index: int, library: Library) -> Array:
        array = super().read_array(index, library)
        if array.location != HOST:
            raise ValueError(
                f"{array.name} is on {array.location}, but the timing model takes host arrays "
                "and meta tensors"
            )
        return array if affects_timing(array) else _drop_contents(array)

    def duplicate(self, array: Array, dtype: DType, shape: Sequence[int] | None = None) -> Array:
        copy = super().duplicate(array, dtype, shape)
        return copy if affects_timing(copy) else _drop_contents(copy)

    def allocate(
        self, name: str, shape: Sequence[int], dtype: DType, prototype: Array | None = None
    ) -> Array:
        self.objects.append(None)
        index = len(self.objects) - 1
        return _drop_contents(self.describe_allocation(name, shape, dtype, index, prototype))


def predict_launch(launch: Launch) -> Timeline:
    """`launch` is a bound launch of a `ModelledCall`."""
    operands = enumerate(launch.operands)
    without_contents = [i for i, x in operands if isinstance(x, Array) and not x.has_contents]
    with translate_errors(launch.call.device):
        try:
            staged = launch.stage(without_contents)
            launch.executable.call_staged(staged)
        finally:
            # The launches of a call that fails must not count towards the next.
            timeline = take_timeline(launch.call.device)
    return timeline


def predict_timeline(
    function: Callable[..., Any], /, *args: Any, chip: str | None = None, **keywords: Any
) -> Timeline:
    """Returns the modelled timeline of `function(*args, **keywords)`, and writes no array.

    Only the contents of integer arrays are read, so the others can come from `numpy.empty`, or be
    PyTorch's meta tensors.

    Args:
        chip: One of `tilecore.chips`; by default the best-known GPU of the call's `target`.
    """
    request = dispatch.describe_call(function, args, keywords)
    model = open_model(request.target, chip)
    launch = dispatch.prepare_tuned(request, lambda request: ModelledCall(request, model))
    launch.bind()
    return predict_launch(launch)
