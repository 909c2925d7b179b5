"""Cuts a graph between its repeated layers, so that they become equal functions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

# A cut prevents fusion, so it must save compiling several matmuls.
_MIN_REPEATED_MATMULS = 4
# A shorter run within a long graph is part of a layer, like the projections of Q, K and V.
_MIN_REPEATED_OPS = 32
# A layer has at most this many equal matmuls.
_MAX_OCCURRENCES = 32
# Each launch is compiled in a process that expands the whole function, which takes quadratic time.
MAX_FUNCTION_OPS = 400


class Step(NamedTuple):
    """One op of the graph."""

    token: int
    """Equal for ops with the same lowering."""
    is_matmul: bool
    cut_cost: int
    """The bytes of the tensors that earlier ops compute, and that this or later ops read."""


class _Run(NamedTuple):
    """From `start` to `end`, each op equals the one that is `period` ops earlier."""

    start: int
    end: int
    period: int

    @property
    def repeat_count(self) -> int:
        return (self.end - self.start) // self.period


def _list_periods(steps: Sequence[Step]) -> list[int]:
    """Returns the distances between nearby equal matmuls."""
    positions: dict[int, list[int]] = {}
    periods: set[int] = set()
    for position, step in enumerate(steps):
        if step.is_matmul:
            earlier = positions.setdefault(step.token, [])
            periods.update(position - x for x in earlier[-_MAX_OCCURRENCES:])
            earlier.append(position)
    return sorted(period for period in periods if 2 * period <= len(steps))


def _iterate_runs(steps: Sequence[Step]) -> Iterator[_Run]:
    """Yields the longest run of each period, if cutting it is profitable."""
    tokens = np.array([step.token for step in steps])
    for period in _list_periods(steps):
        is_repeated = tokens[period:] == tokens[:-period]
        edges = np.flatnonzero(np.diff(is_repeated, prepend=False, append=False))
        longest = np.argmax(edges[1::2] - edges[::2])
        run = _Run(int(edges[2 * longest]), int(edges[2 * longest + 1]) + period, period)
        matmul_count = sum(step.is_matmul for step in steps[run.start : run.start + period])
        is_long = run.repeat_count * period >= min(_MIN_REPEATED_OPS, len(steps) // 2)
        has_matmuls = matmul_count * run.repeat_count >= _MIN_REPEATED_MATMULS
        if run.repeat_count > 1 and is_long and has_matmuls:
            yield run


def _limit_size(steps: Sequence[Step], start: int, end: int) -> Iterator[int]:
    while end - start > MAX_FUNCTION_OPS:
        candidates = range(start + MAX_FUNCTION_OPS, start + MAX_FUNCTION_OPS // 2, -1)
        start = min(candidates, key=lambda position: steps[position].cut_cost)
        yield start


def find_cuts(steps: Sequence[Step]) -> list[int]:
    """Returns the index of each op that starts a function."""
    runs = _iterate_runs(steps)
    run = max(runs, key=lambda run: (run.repeat_count - 1) * run.period, default=None)
    if run is None:
        return list(_limit_size(steps, 0, len(steps)))
    # The cheapest cut of a transformer layer is at the residual stream.
    last_start = min(run.start + run.period - 1, run.end - 2 * run.period)
    start = min(range(run.start, last_start + 1), key=lambda position: steps[position].cut_cost)
    boundaries = range(start, run.end + 1, run.period)
    inner_offsets = [0, *[x - start for x in _limit_size(steps, start, start + run.period)]]
    return [
        *find_cuts(steps[:start]),
        *[boundary + offset for boundary in boundaries[:-1] for offset in inner_offsets],
        *[boundaries[-1] + offset for offset in [0, *find_cuts(steps[boundaries[-1] :])]],
    ]
