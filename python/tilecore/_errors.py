"""The package's exceptions. An invalid argument raises `TypeError` or `ValueError` instead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


class Error(RuntimeError):
    """The base class of TileCore's exceptions."""

    location: tuple[str, int] | None = None
    """The file and the line of the Python code that caused the error, if they are known."""

    @property
    def filename(self) -> str | None:
        return self.location[0] if self.location else None

    @property
    def lineno(self) -> int | None:
        return self.location[1] if self.location else None


class _RunTimeError(Error):
    """The simulator and the drivers report a kernel's source location only as text."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        # A source location starts a line or follows "at ", and its path may contain spaces.
        pattern = r"(?:^|\bat )((?:(?!\bat )[^\n:])+(?:\.py|>)):(\d+)"
        if match := re.search(pattern, message, re.MULTILINE):
            self.location = match[1], int(match[2])


class CompileError(Error):
    """The compiler rejected a program."""


class DeviceError(_RunTimeError):
    """The GPU driver reported a failure."""


@dataclass(frozen=True)
class Report:
    """A fault that the simulator found."""

    kind: str
    """Such as "race" or "deadlock"."""
    text: str
    count: int
    """How often it occurred."""


class SimulationError(_RunTimeError):
    """The simulator found a fault in a kernel, such as a race or a deadlock."""

    reports: Sequence[Report] = ()
    """Empty if the error is not a kernel's fault, as for an instruction that is not modelled."""
    output: str = ""
    """What the kernel had printed."""


class CompileWarning(UserWarning):
    """The code is correct but may be slow, for example because it spills registers."""
