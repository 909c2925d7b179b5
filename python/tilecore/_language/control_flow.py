"""The functions that a kernel calls once `rewrite` has replaced its control flow.

On constants, each construct runs as in Python. On traced values, it emits an op with regions.
"""

import builtins
from typing import Any

from tilecore._language import ir
from tilecore._language.branches import (
    Branch,
    choose,
    evaluate_and,
    evaluate_or,
    negate,
    to_condition,
)
from tilecore._language.ir import Value
from tilecore._language.launch import Range
from tilecore._language.loops import iterate, iterate_while
from tilecore._language.python_numbers import get_type
from tilecore._language.snapshot import Storage
from tilecore._language.statements import Unavailable, get_data_type

__all__ = [
    "Branch",
    "choose",
    "compare_identity",
    "evaluate_and",
    "evaluate_or",
    "get_type",
    "iterate",
    "iterate_while",
    "make_range",
    "negate",
    "read_variable",
    "to_condition",
]


def read_variable(value: Any, *, is_subscripted: bool = False) -> Any:
    """Returns `value`, which the rewritten code has loaded from a variable or from its item."""
    if type(value) is Unavailable:
        raise TypeError(value.reason)
    if ir.is_tracing() and (state := ir.get_trace().control):
        state.check_aliases()
        if state.has_unavailable_items and not is_subscripted and type(value) in (list, dict):
            for item in Storage(value, "").read().values():
                if type(item) is Unavailable:
                    raise TypeError(item.reason)
    return value


def compare_identity(first: Any, second: Any, expected: bool) -> bool:
    """Returns `(first is second) == expected`, unless that depends on run-time control flow."""
    if first is not second and ir.is_tracing() and (state := ir.get_trace().control):
        pair = first, second
        is_merged = any(isinstance(value, Value) and value.is_merged for value in pair)
        if (is_merged and all(map(get_data_type, pair))) or all(map(state.is_aliased, pair)):
            raise TypeError(
                f"whether {first!r} is {second!r} depends on a run-time loop or branch; "
                "compare values with =="
            )
    return (first is second) == expected


def make_range(function: Any, *bounds: Any) -> Any:
    """Replaces a call of the name `range`."""
    traced = function is builtins.range and any(isinstance(bound, Value) for bound in bounds)
    return Range(*bounds) if traced else function(*bounds)
