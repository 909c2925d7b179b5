"""Finds the fastest constants or schedule for a call, and stores them for later calls."""

import ast
import functools
import itertools
import math
import os
import statistics
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tilecore._errors import CompileError, CompileWarning, SimulationError
from tilecore._language.types import DType, f32
from tilecore._runtime import dispatch
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Launch, Request
from tilecore._runtime.devices import Device
from tilecore._runtime.timeline import ModelledCall, open_model, predict_launch

_ROUND_COUNT = 7
# A smaller speedup over the untuned call is likely to be noise.
_MIN_SPEEDUP = 1.03
# The values of integer outputs before each run of a candidate; floats are NaN. The first run
# leaves the arguments as they are, as it may read them. No result equals both later values.
_POISON_VALUES = (127, 0, 127)
# With larger arrays, the simulator would take minutes to check the modelled candidates.
_MAX_CHECKED_SIZE = 2**18

Timer = Callable[[Callable[[], None], dict[str, Any]], float]


@dataclass
class Trial:
    choice: dict[str, Any]
    """Empty for the untuned call."""
    seconds: float = math.inf
    error_message: str = ""
    """Why the candidate was discarded, or empty."""
    is_modelled: bool = False
    """Whether `seconds` is the timing model's prediction, and not a measurement."""

    def __str__(self) -> str:
        time = f"{self.seconds * 1e6:.1f} us{' (modelled)' * self.is_modelled}"
        outcome = self.error_message.partition("\n")[0] or time
        return f"{self.choice or 'untuned'}: {outcome}"


@dataclass
class Tuning:
    trials: list[Trial]
    """The selected trial, then the others by increasing time."""

    @property
    def best(self) -> Trial:
        return self.trials[0]

    def __str__(self) -> str:
        return "\n".join(map(str, self.trials))


def combinations(**values: Iterable[Any]) -> list[dict[str, Any]]:
    """Returns the Cartesian product of the keywords' values, as a list of dicts."""
    return [
        dict(zip(values, combination, strict=True))
        for combination in itertools.product(*values.values())
    ]


def _to_literal(choice: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(ast.literal_eval(repr(dict(choice))))
    except (SyntaxError, TypeError, ValueError):
        raise TypeError(
            f"each of candidates must be a dict of numbers, strings and tuples, not {choice!r}"
        ) from None


def _count_differences(actual_values: Any, expected: Any, tolerance: float) -> int:
    """Counts the errors above `tolerance` times (the element's magnitude + the mean magnitude)."""
    magnitudes = abs(expected)
    is_finite = magnitudes < math.inf
    mean_magnitude = magnitudes[is_finite].sum() / max(int(is_finite.sum()), 1)
    is_close = is_finite & (
        abs(actual_values - expected) <= tolerance * (magnitudes + mean_magnitude)
    )
    return int(
        (
            ~(
                is_close
                | (actual_values == expected)
                | ((actual_values != actual_values) & (expected != expected))
            )
        ).sum()
    )


def _get_comparison_dtype(dtype: DType) -> DType:
    return f32 if dtype.is_float and dtype.bits < 32 else dtype


def _list_choices(
    request: Request, candidates: Iterable[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Returns the untuned call and the distinct candidates, less the call's explicit keywords."""
    explicit = request.operation.get_explicit_keywords(request.options)
    choices: dict[str, dict[str, Any]] = {"{}": {}}
    for candidate in map(_to_literal, candidates):
        choice = {name: value for name, value in candidate.items() if name not in explicit}
        choices.setdefault(repr(choice), choice)
    return list(choices.values())


@contextmanager
def _record_error(trial: Trial) -> Iterator[None]:
    """Discards `trial` if its candidate is invalid or does not compile."""
    try:
        yield
    except (ValueError, CompileError) as error:
        trial.error_message = str(error)


class _Tuner:
    def __init__(self, request: Request, choices: Sequence[dict[str, Any]], progress: bool) -> None:
        self.request = request
        self.trials = [Trial(choice) for choice in choices]
        self.progress = progress
        self.saved: list[tuple[Array, Array]] = []

    def report_progress(self, activity: str, completed: int, total: int) -> None:
        if self.progress:
            name, end = self.request.operation.name, "\n" if completed == total else ""
            print(
                f"\rtuning {name}: {activity} {completed}/{total}",
                end=end,
                file=sys.stderr,
                flush=True,
            )

    def bind_choice(
        self, choice: dict[str, Any], create_call: Callable[[Request], Call] = Call
    ) -> Launch:
        launch = dispatch.prepare_choice(self.request, choice, create_call)
        launch.bind()
        return launch

    def save_arguments(self) -> None:
        self.untuned = self.bind_choice({})
        call = self.untuned.call
        overwritten = [call.arrays[a.index] for a in self.untuned.written if a.index in call.arrays]
        self.saved = [(array, call.duplicate(array, array.dtype)) for array in overwritten]

    def restore_arguments(self) -> None:
        for array, copy in self.saved:
            array.library.copy(array.owner, copy.owner)

    def compile_candidates(self, device: Device, create_call: Callable[[Request], Call]) -> None:
        """Compiles in parallel. Arrays are allocated on this thread, which has the stream."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            signatures, variants = [], []
            for trial in self.trials:
                with _record_error(trial):
                    launch = dispatch.prepare_choice(self.request, trial.choice, create_call)
                    signatures.append((trial, pool.submit(launch.program.get_signature, device)))
            for trial, signature in signatures:
                job = None
                with _record_error(trial):
                    signature.result()
                    launch = self.bind_choice(trial.choice, create_call)
                    indices = launch.select_variants()
                    job = pool.submit(launch.program.build_variants, device, indices)
                variants.append((trial, job))
            for completed, (trial, job) in enumerate(variants, 1):
                with _record_error(trial):
                    if job:
                        job.result()
                self.report_progress("compiled", completed, len(variants))

    def compute_outputs(self, choice: dict[str, Any], run_index: int) -> list[Array]:
        """Returns copies of what one run writes, with floats of under 32 bits widened."""
        self.restore_arguments()
        launch = self.bind_choice(choice)
        call = launch.call
        # A new allocation or an argument may still contain the result of an earlier run.
        for array in launch.written:
            if run_index > 0 or array.index not in call.arrays:
                value = math.nan if array.dtype.is_float else _POISON_VALUES[run_index]
                array.library.copy(array.owner, value)
        launch.enqueue()
        return [
            call.duplicate(array, _get_comparison_dtype(array.dtype), array.owner.shape)
            for array in launch.written
        ]

    def find_difference(
        self, actual_values: list[Array], expected: list[Array], tolerance: float
    ) -> str:
        for actual, reference, array in zip(
            actual_values, expected, self.untuned.written, strict=True
        ):
            if actual.shape != reference.shape:
                return f"{array.name} has the shape {actual.shape}, not {reference.shape}"
            if array.dtype.is_float:
                count = _count_differences(actual.owner, reference.owner, tolerance)
            else:
                count = int((actual.owner != reference.owner).sum())
            if count:
                return f"{count} elements of {array.name} differ from the untuned result"
        return ""

    def check_candidates(self, tolerance: float) -> None:
        has_integers = not all(array.dtype.is_float for array in self.untuned.written)
        expected = [self.compute_outputs({}, index) for index in range(2 + has_integers)]
        unchecked_trials = [
            trial for trial in self.trials if trial.choice and not trial.error_message
        ]
        for completed, trial in enumerate(unchecked_trials, 1):
            try:
                for index, reference in enumerate(expected):
                    if not trial.error_message:
                        actual_values = self.compute_outputs(trial.choice, index)
                        trial.error_message = self.find_difference(
                            actual_values, reference, tolerance
                        )
            except (ValueError, SimulationError) as error:
                trial.error_message = str(error)
            self.report_progress("checked", completed, len(unchecked_trials))

    def time_once(self, trial: Trial, timer: Timer | None) -> float:
        self.restore_arguments()
        launch = self.bind_choice(trial.choice)
        return timer(launch.enqueue, trial.choice) if timer else launch.time()

    def time_candidates(self, timer: Timer | None) -> None:
        """Times the candidates in interleaved rounds, as the GPU clock drifts with temperature."""
        valid_trials = [trial for trial in self.trials if not trial.error_message]
        rounds = []
        for completed in range(1, _ROUND_COUNT + 1):
            rounds.append([self.time_once(trial, timer) for trial in valid_trials])
            self.report_progress("timed", completed, _ROUND_COUNT)
        for trial, samples in zip(valid_trials, zip(*rounds, strict=True), strict=True):
            trial.seconds = statistics.median(samples)

    def model_candidates(self, create_call: Callable[[Request], Call]) -> None:
        valid_trials = [trial for trial in self.trials if not trial.error_message]
        for completed, trial in enumerate(valid_trials, 1):
            try:
                timeline = predict_launch(self.bind_choice(trial.choice, create_call))
                trial.seconds, trial.is_modelled = timeline.time_us / 1e6, True
            except SimulationError as error:
                if not trial.choice:
                    raise
                trial.error_message = str(error)
            self.report_progress("modelled", completed, len(valid_trials))


def _can_simulate(untuned: Launch) -> bool:
    arrays = [operand for operand in untuned.operands if isinstance(operand, Array)]
    return all(math.prod(array.shape) <= _MAX_CHECKED_SIZE for array in arrays) and all(
        array.has_contents for array in Call(untuned.call.request).arrays.values()
    )


def autotune(
    function: Callable[..., Any],
    /,
    *args: Any,
    candidates: Iterable[Mapping[str, Any]] | None = None,
    tolerance: float = 0.01,
    progress: bool = True,
    timer: Timer | None = None,
    chip: str | None = None,
    **keywords: Any,
) -> Tuning:
    """Tunes `function(*args, **keywords)`, and leaves the arrays as they were.

    The best candidate is cached on disk. Later calls use it if they have the same keywords,
    numbers, types, shapes and strides, and run on the same model of GPU.

    Args:
        candidates: Dicts of a kernel's constants, or of the fields of a `Schedule`. The untuned
            call is always included. The built-in functions have default candidates. A keyword
            or a field that the call itself gives is not tuned.
        tolerance: How far a candidate's results may differ from the untuned call's, relative to
            each element's magnitude plus the mean magnitude. Integers must be equal.
        progress: Whether to show progress on standard error.
        timer: Takes a function that launches once, and the candidate; returns seconds. By default,
            the GPU's events time a batch of launches, and for host arrays the timing model
            predicts the time. Its choice serves only calls on host arrays, and its candidates are
            checked only if the arrays are small.
        chip: The GPU to model, one of `tilecore.chips`.
    """
    request = dispatch.describe_call(function, args, keywords)
    device = Call(request).device
    create_call: Callable[[Request], Call] = Call
    if is_modelled := device.is_simulator and timer is None:
        device = open_model(request.target, chip)
        request = request._replace(target=device.target)
        create_call = functools.partial(ModelledCall, device=device)
    elif chip is not None:
        raise ValueError(f"chip={chip!r} requires host arrays, and no timer")
    if candidates is None:
        candidates = request.operation.list_candidates(device.target)
    tuner = _Tuner(request, _list_choices(request, candidates), progress)
    untuned = tuner.bind_choice({}, create_call)
    try:
        with warnings.catch_warnings(action="ignore", category=CompileWarning):
            tuner.compile_candidates(device, create_call)
            if not is_modelled or _can_simulate(untuned):
                tuner.save_arguments()
                tuner.check_candidates(tolerance)
            if is_modelled:
                tuner.model_candidates(create_call)
            else:
                tuner.time_candidates(timer)
    finally:
        tuner.restore_arguments()
    tuning = Tuning(
        sorted(tuner.trials, key=lambda t: t.seconds * (_MIN_SPEEDUP if t.choice else 1))
    )
    dispatch.store_tuning(untuned, tuning.best.choice)
    if progress:
        print(f"tuning {request.operation.name}: chose {tuning.best}", file=sys.stderr)
    return tuning
