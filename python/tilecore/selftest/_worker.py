"""Runs a `Tester` in a child process.

A kernel's fault makes every later driver call of its process fail, and a kernel that hangs can only
be stopped with its process.
"""

import contextlib
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Concatenate, ParamSpec, TypeVar

from tilecore import _native
from tilecore._cases.case import WrongResultError
from tilecore._errors import CompileError, Error
from tilecore.selftest._tester import Settings, Tester

P = ParamSpec("P")
T = TypeVar("T")

# A process that is blocked in the kernel driver may never exit.
_EXIT_SECONDS = 5


class TaskError(Exception):
    """A task raised an exception, or its process crashed."""


class TaskTimeoutError(TaskError):
    pass


def _serve_tasks(connection: Connection, settings: Settings) -> None:
    """Answers each task with its result, an error message, and whether the GPU is still usable."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tester = None
    answer: tuple[Any, str | None, bool]
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            method, args, keywords = connection.recv()
            try:
                tester = tester or Tester(settings)
                answer = method(tester, *args, **keywords), None, True
            except Exception as error:
                is_expected = isinstance(error, Error | WrongResultError | _native.Error)
                message = str(error) if is_expected else f"{type(error).__name__}: {error}"
                answer = None, message, isinstance(error, CompileError | WrongResultError)
            connection.send(answer)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: BaseProcess | None = None
        self.timeout_seconds = 0.0
        """The limit of each task."""
        self.deadline = 0.0
        """The value of `time.monotonic` at which any task is stopped."""

    def run_task(
        self, method: Callable[Concatenate[Tester, P], T], *args: P.args, **keywords: P.kwargs
    ) -> T:
        """Calls `method` in the child process, which is started again after a fault."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, child_connection = context.Pipe()
            self._process = context.Process(
                target=_serve_tasks, args=(child_connection, self._settings), daemon=True
            )
            self._process.start()
            child_connection.close()
        result: T
        result, error_message, is_usable = self._exchange(self._process, (method, args, keywords))
        if not is_usable:
            self.stop()
        if error_message is not None:
            raise TaskError(error_message)
        return result

    def _exchange(self, process: BaseProcess, task: object) -> Any:
        timeout = max(min(self.timeout_seconds, self.deadline - time.monotonic()), 0)
        try:
            self._connection.send(task)
            if self._connection.poll(timeout):
                return self._connection.recv()
        except (EOFError, OSError):
            # The pipe closes before the process exits, and a kill would replace its exit code.
            process.join(_EXIT_SECONDS)
            raise TaskError(f"the process crashed with exit code {self.stop()}") from None
        self.stop()
        raise TaskTimeoutError(f"did not finish within {timeout:.0f} s")

    def stop(self) -> int | None:
        """Kills the child process, and returns its exit code."""
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        process.join(_EXIT_SECONDS)
        self._connection.close()
        return process.exitcode
