"""Timing helpers for the GPU benchmarks."""

import math
import time
from collections.abc import Callable, Sequence

import torch
import triton

GRAPH_SECONDS = 0.004


def time_once(work: Callable[[], object]) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1e3


class Graph:
    """A CUDA graph that repeats `calls`. Calling it returns the seconds per call.

    The current stream must not be the default one, which cannot be captured.
    """

    def __init__(self, calls: Sequence[Callable[[], torch.Tensor]]) -> None:
        # The graph has only the addresses of the operands that `calls` keep alive.
        self.calls = calls
        # A call may prepare its operands the first time, which must not be captured.
        for call in calls:
            call()
        self._capture(calls, 1)
        if (repetitions := math.ceil(GRAPH_SECONDS / (self() * len(calls)))) > 1:
            self._capture(calls, repetitions)

    def _capture(self, calls: Sequence[Callable[[], torch.Tensor]], repetitions: int) -> None:
        self.graph, self.count = torch.cuda.CUDAGraph(), repetitions * len(calls)
        # Holding one result for each of `calls` makes their memory rotate too.
        results = {}
        self.graph.capture_begin()
        try:
            for index in range(self.count):
                results[index % len(calls)] = calls[index % len(calls)]()
        finally:
            self.graph.capture_end()
        self.result = results[0].fill_(math.nan)
        """The result of the first call."""
        self.graph.replay()

    def __call__(self) -> float:
        return time_once(self.graph.replay) / self.count


class DryRun:
    """Replaces `Graph` when there is no GPU, and runs `call` once."""

    def __init__(self, call: Callable[[], torch.Tensor]) -> None:
        start = time.perf_counter()
        self.result = call()
        self.seconds = time.perf_counter() - start

    def __call__(self) -> float:
        return self.seconds


Timer = Graph | DryRun


def describe_setup() -> str:
    versions = {
        "PyTorch": torch.__version__,
        "Triton": triton.__version__,
        "CUDA": torch.version.cuda,
        "ROCm": torch.version.hip,
        "cuDNN": torch.version.cuda and torch.backends.cudnn.version(),
    }
    installed = (f"{name} {version}" for name, version in versions.items() if version)
    return ", ".join([torch.cuda.get_device_name(), *installed])
