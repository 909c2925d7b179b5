"""Launches, their schedules, and the iterables of a kernel's run-time loops."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from tilecore._language import builders, ir
from tilecore._language.ir import Operand, Value
from tilecore._language.schedule import Role, format_attribute, format_scheduler
from tilecore._language.tiles import to_index
from tilecore._language.types import i32


class _LaunchRegion(ir.Region):
    pass


def launch(
    *,
    blocks: Operand | None = None,
    warps: int | None = None,
    stages: int | None = None,
    cluster: int | None = None,
    group: int | None = None,
    persistent: bool | None = None,
    pair: bool | None = None,
    launch_control: bool | None = None,
    replicas: int | None = None,
    slices: int | None = None,
    partition: Literal["grid", "rows"] | None = None,
    dependent_launch: bool | None = None,
    roles: Mapping[str, Role] | None = None,
) -> contextlib.AbstractContextManager[object]:
    """Runs the body of a `with` on the GPU. The compiler chooses the fields that are None."""
    sizes = {"warps": warps, "stages": stages, "cluster": cluster, "group": group}
    flags = {"persistent": persistent, "launch_control": launch_control, "pair": pair}
    flags["dependent_launch"] = dependent_launch
    structure = {"replicas": replicas, "slices": slices, "partition": partition, "roles": roles}
    schedule = format_attribute("schedule", sizes | flags | structure)
    block_count = to_index(blocks, "blocks") if isinstance(blocks, Value) else blocks
    return _LaunchRegion(lambda body: builders.launch(block_count, schedule, regions=[body]))


class BranchBlock(ir.Block):
    """The `then` or the `else` block of a run-time branch."""


def count_host_blocks() -> int:
    """Returns how many of the open blocks are outside the launch."""
    blocks = ir.get_trace().blocks
    launches = (index for index, block in enumerate(blocks) if isinstance(block, _LaunchRegion))
    return next(launches, len(blocks))


def is_in_launch() -> bool:
    return count_host_blocks() < len(ir.get_trace().blocks)


def block_id() -> Any:
    """Returns the index of this thread block in the launch."""
    return builders.id("block", results=[i32])


class RunTimeLoop:
    def __iter__(self) -> Iterator[Any]:
        raise TypeError(
            "this loop runs on the GPU, so it must directly follow `for ... in`, in a "
            "@tilecore.kernel whose source Python can find and is unchanged since its import"
        )


class Range(RunTimeLoop):
    """A `range` that stays a loop on the GPU, even if its bounds are constants."""

    def __init__(self, start: Operand, stop: Operand | None = None, step: Operand = 1) -> None:
        if not isinstance(step, Value) and step == 0:
            raise ValueError("the step of a range must not be zero")
        self.bounds = (0, start, step) if stop is None else (start, stop, step)


class Tiles(RunTimeLoop):
    """Distributes a loop over the thread blocks. Outside `launch`, it is a launch by itself.

    It yields each tile's origin: the multiples of `steps` below `bounds`, in unspecified order.
    """

    def __init__(
        self,
        bounds: Sequence[Operand] | Operand,
        steps: Sequence[int] | int,
        *,
        scheduler: Literal["static", "persistent", "launch_control", "stream_k"] | None = None,
    ) -> None:
        self.scheduler = format_scheduler(scheduler)
        self.is_one_dimensional = not isinstance(bounds, Sequence)
        self.bounds = list(bounds) if isinstance(bounds, Sequence) else [bounds]
        self.steps = list(steps) if isinstance(steps, Sequence) else [steps]
        if len(self.bounds) != len(self.steps):
            raise ValueError(
                f"steps must have the length of bounds, {len(self.bounds)}, not {len(self.steps)}"
            )
