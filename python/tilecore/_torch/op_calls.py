"""What the custom ops share.

An op takes its options as the text of a literal, so that a traced graph holds all of them.
"""

import ast
import functools
from typing import Any

from tilecore._language.ir import specialize_number
from tilecore._language.schedule import Schedule
from tilecore._runtime import dispatch
from tilecore._runtime.call import Operation


@functools.lru_cache(maxsize=1024)
def parse_options(text: str) -> tuple[Any, ...]:
    """Inverts `format_options`. The last option is a schedule."""
    *options, schedule = ast.literal_eval(text)
    return *options, schedule and Schedule(*schedule)


def format_options(*options: Any) -> str:
    return repr(specialize_constant((*options[:-1], options[-1] and tuple(options[-1]))))


def replay_or_run(
    operation: Operation, options: Any, arguments: tuple[Any, ...], target: str | None
) -> Any:
    result = dispatch.recordings.replay_in_any_mode((operation, options, arguments, target))
    return (
        dispatch.run_call(operation, options, arguments, target)
        if result is NotImplemented
        else result
    )


def specialize_constant(constant: Any) -> Any:
    if type(constant) is tuple:
        return tuple([specialize_constant(item) for item in constant])
    return specialize_number(constant) if isinstance(constant, int | float) else constant
