"""Checks TileCore's built-in functions on a GPU, times them beside PyTorch's, and writes a report.

The exit status is 0 if every case that ran passed, and each one ran at its small size.
"""

import argparse
import importlib.metadata
import re
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tilecore._cases.case import Case
from tilecore._runtime.devices import TARGETS
from tilecore.selftest._report import Report, format_failure
from tilecore.selftest._suite import CASES
from tilecore.selftest._tester import Outcome, Settings, Tester, list_launch_cases
from tilecore.selftest._worker import TaskError, TaskTimeoutError, Worker

# The fraction of the time limit after which no case starts. The rest is for saving a failure.
_LAST_START_FRACTION = 0.75
_LAST_TASK_FRACTION = 0.97


def _get_version() -> str:
    try:
        return importlib.metadata.version("tilecore")
    except importlib.metadata.PackageNotFoundError:
        return "a source build"


class SelfTest:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.start = arguments, time.monotonic()
        settings = Settings(arguments.gpu, arguments.vendor, arguments.target, arguments.torch)
        self.worker = Worker(settings)
        self.worker.timeout_seconds = arguments.timeout
        self.worker.deadline = self.start + _LAST_TASK_FRACTION * arguments.time_limit
        self.report = Report({"TileCore": _get_version()})

    def save_failure(self, outcome: Outcome) -> None:
        directory = self.arguments.output / re.sub(r"\W+", "-", outcome.case.describe())
        shutil.rmtree(directory, ignore_errors=True)
        try:
            self.worker.run_task(Tester.record_case, outcome.case, directory)
            outcome.error_message += "\nIt passed when it was run again, to save its launches."
        except TaskError as error:
            if str(error) != outcome.error_message:
                outcome.error_message += f"\nWhen it was run again, to save its launches: {error}"
        outcome.launch_cases = list_launch_cases(directory)

    def run_case(self, case: Case, is_timed: bool) -> Outcome | None:
        """Returns None if the time limit does not allow it."""
        if time.monotonic() > self.start + _LAST_START_FRACTION * self.arguments.time_limit:
            return None
        try:
            outcome = self.worker.run_task(Tester.run_case, case, is_timed)
        except TaskError as error:
            if isinstance(error, TaskTimeoutError) and time.monotonic() >= self.worker.deadline:
                return None
            outcome = Outcome(case, error_message=str(error))
        self.report.outcomes.append(outcome)
        if outcome.error_message:
            self.save_failure(outcome)
        text = format_failure(outcome) if outcome.error_message else f"passed: {case.describe()}"
        print(text, flush=True)
        return outcome

    def run_cases(self, cases: Sequence[Case], is_timed: bool) -> list[bool]:
        """Returns whether each case passed."""
        self.report.omitted_cases += cases
        has_passed = []
        for case in cases:
            if outcome := self.run_case(case, is_timed):
                self.report.omitted_cases.remove(case)
            has_passed.append(outcome is not None and not outcome.error_message)
        return has_passed

    def can_run_full_sizes(self) -> bool:
        try:
            if self.worker.run_task(Tester.is_fast):
                return True
        except TaskError:
            return True  # The cases report the failure.
        self.report.notes.append(
            "The GPU is as slow as an emulator, so only the small sizes were run."
        )
        return False

    def run(self, cases: Sequence[Case]) -> bool:
        """Returns whether the self-test passed. Raises `TaskError` if there is no GPU."""
        self.report.setup |= self.worker.run_task(Tester.describe_setup)
        print(self.report.setup["GPU"])
        cases = [case for case in cases if case.supports_target(self.report.setup["Target"])]
        self.arguments.output.mkdir(parents=True, exist_ok=True)
        try:
            has_full_sizes = not self.arguments.small and self.can_run_full_sizes()
            # Small sizes come first, as their launch cases are small enough for the simulator.
            has_passed = self.run_cases([x.shrink() for x in cases], not has_full_sizes)
            if has_full_sizes:
                passed_cases = [x for x, passed in zip(cases, has_passed, strict=True) if passed]
                self.run_cases(passed_cases, True)
        finally:
            self.report.write(path := self.arguments.output / "report.md")
            seconds = time.monotonic() - self.start
            print(f"{self.report.summarize()} in {seconds:.0f} s; the report is {path}")
        return all(has_passed) and not self.report.failures


def _parse_seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) <= 86400:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most 86400, not {text}")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser("python -m tilecore.selftest", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="part of a case's name, such as 'fp8'; by default all cases")
    add("--output", type=Path, default=Path("tilecore-selftest"), help="the output directory")
    add("--gpu", type=int, default=0, help="the GPU's index")
    add("--vendor", choices=["cuda", "rocm"], help="by default the first that has a GPU")
    add("--target", choices=list(TARGETS), help="by default the GPU's own")
    add("--small", action="store_true", help="run only the small size of each case")
    add("--no-torch", dest="torch", action="store_false", help="do not import PyTorch")
    add("--time-limit", type=_parse_seconds, default=300, help="seconds for the whole run")
    add("--timeout", type=_parse_seconds, default=45, help="seconds for one case")
    arguments = parser.parse_args()
    if arguments.gpu < 0:
        parser.error(f"--gpu must be at least 0, not {arguments.gpu}")
    for text in arguments.cases:
        if not any(text in case.describe() for case in CASES):
            names = "\n".join(case.describe() for case in CASES)
            parser.error(f"no case matches '{text}'; the cases are\n{names}")
    patterns = arguments.cases or [""]
    selftest = SelfTest(arguments)
    try:
        return int(not selftest.run([c for c in CASES if any(x in c.describe() for x in patterns)]))
    except (TaskError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        selftest.worker.stop()


if __name__ == "__main__":
    sys.exit(main())
