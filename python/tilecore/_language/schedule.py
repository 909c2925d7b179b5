"""The schedules of built-in functions, of launches and of single ops."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tilecore._language import ir
from tilecore._language.types import to_integer

_FLAGS = ("persistent", "pair", "launch_control", "dependent_launch", "ordered")
_KEYWORDS = {
    "partition": ("grid", "rows"),
    "engine": ("threads", "tma_per_warp"),
    "scheduler": ("static", "persistent", "launch_control", "stream_k"),
}


class Schedule(NamedTuple):
    """How a built-in function uses the GPU. The compiler chooses the fields that are None."""

    tile: tuple[int, ...] | None = None
    """M, N and K for a matmul; queries and keys for attention."""
    warps: int | None = None
    stages: int | None = None
    cluster: int | None = None
    group: int | None = None
    pair: bool | None = None
    launch_control: bool | None = None
    split: int | None = None
    """The split-K count of a matmul."""
    options: str | None = None
    """Any further options of the compiler's pipeline, as `kernel-compile --options` takes them."""
    replicas: int | None = None
    """The copies of the compute role, which alternate over tiles. 2 gives a ping-pong GEMM."""
    slices: int | None = None
    """The copies of the compute role that divide the rows of each tile, on tcgen05."""
    scheduler: Literal["static", "persistent", "launch_control", "stream_k"] | None = None
    """How blocks get their tiles."""


class OpSchedule(NamedTuple):
    """The schedule of a load, an MMA or a store. The compiler chooses the fields that are None."""

    role: str | None = None
    """The role that executes the op. "compute" is the one that holds the tiles."""
    stage: int | None = None
    """In a loop, -n issues a load n iterations early, and 1 issues an MMA one iteration late."""
    order: int | None = None
    """A late MMA is issued after the last MMA of stage 0 with a lower order."""
    ordered: bool | None = None
    """Whether warpgroups issue the MMA in rotation."""
    engine: Literal["threads", "tma_per_warp"] | None = None
    subtile: int | None = None
    """The columns of a stored tile that pass through shared memory at a time."""


class Role(NamedTuple):
    """The warps of a role, and the register budget of each of its threads."""

    warps: int | None = None
    registers: int | None = None


def _format_value(name: str, value: Any) -> str:
    if name in _FLAGS:
        return "true" if value else "false"
    if name in _KEYWORDS:
        if value not in _KEYWORDS[name]:
            raise ValueError(f"{name} must be one of {_KEYWORDS[name]}, not {value!r}")
        return str(value)
    if name in ("role", "role_name"):
        if not isinstance(value, str):
            raise TypeError(f"the name of a role must be a string, not {value!r}")
        return ir.quote_string(value)
    if name == "roles":
        if not isinstance(value, Mapping) or not all(isinstance(x, Role) for x in value.values()):
            raise TypeError(f"roles must map names to tilecore.Role, not {value!r}")
        entries = ({"role_name": key, **role._asdict()} for key, role in value.items())
        return f"[{', '.join(str(format_attribute('role', entry)) for entry in entries)}]"
    values = value if name == "tile" and isinstance(value, Sequence) else [value]
    return ",".join(str(to_integer(number, name)) for number in values)


def _format_fields(fields: Mapping[str, Any]) -> list[str]:
    """Returns `name=value` for each field that is not None."""
    return [f"{name}={_format_value(name, x)}" for name, x in fields.items() if x is not None]


def format_attribute(mnemonic: str, fields: Mapping[str, Any]) -> str | None:
    """Returns the attribute `#tile.<mnemonic>` with `fields`, or None if they are all None."""
    texts = _format_fields(fields)
    return f"#tile.{mnemonic}<{', '.join(texts)}>" if texts else None


def format_scheduler(scheduler: str | None) -> str | None:
    return (
        None if scheduler is None else f"#tile.scheduler<{_format_value('scheduler', scheduler)}>"
    )


def schedule_last_op(schedule: OpSchedule | None) -> None:
    """Gives `schedule` to the op that was emitted last."""
    if not isinstance(schedule, OpSchedule | None):
        raise TypeError(f"schedule must be a tilecore.OpSchedule, not {schedule!r}")
    if schedule is not None:
        ir.annotate_last_op("tile.schedule", format_attribute("op_schedule", schedule._asdict()))


def format_options(schedule: Schedule | None, tile_option: str = "tile") -> str:
    """Returns `schedule` in the syntax of `kernel-compile --options`."""
    if not isinstance(schedule, Schedule | None):
        raise TypeError(f"schedule must be a tilecore.Schedule, not {schedule!r}")
    if schedule is None:
        return ""
    if not isinstance(schedule.options, str | None):
        raise TypeError(f"the options of schedule must be a string, not {schedule.options!r}")
    fields = " ".join(_format_fields(schedule._replace(options=None)._asdict()))
    fields = fields.replace("tile", tile_option).replace("launch_control=", "launch-control=")
    return f"{fields} {schedule.options or ''}".strip()
