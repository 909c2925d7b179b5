"""Measures the time of work on a GPU."""

import math
import random
import statistics
from collections.abc import Callable, Sequence

from tilecore import _native

_SECONDS_PER_BATCH = 0.002
_MAX_CALLS_PER_BATCH = 200


def time_batch(processor: _native.Processor, stream: int, call: Callable[[], object]) -> float:
    """Returns the GPU's mean seconds for the work that `call` enqueues on `stream`."""

    def time_calls(call_count: int) -> float:
        def enqueue() -> None:
            for _ in range(call_count):
                call()

        return processor.time(stream, enqueue) / call_count

    estimate = max(time_calls(1), 1e-6)
    return time_calls(min(math.ceil(_SECONDS_PER_BATCH / estimate), _MAX_CALLS_PER_BATCH))


def time_interleaved(timers: Sequence[Callable[[], float]], round_count: int) -> list[float]:
    """Returns each timer's median. Rounds are shuffled, as a GPU's clock depends on its power."""
    samples: list[list[float]] = [[] for _ in timers]
    for _ in range(round_count):
        for index in random.sample(range(len(timers)), len(timers)):
            samples[index].append(timers[index]())
    return [statistics.median(times) for times in samples]
