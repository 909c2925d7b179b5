"""Makes Dynamo call the operators of a traced value whose other operand is a symbolic number.

By default it takes both for numbers, so that `j < n` fails and `j == n` is false. Importing this
module registers the handlers, because Dynamo runs an import instead of tracing it.
"""

import functools
import operator
from typing import Any

from torch._dynamo.variables import BuiltinVariable, SymNodeVariable, UserDefinedObjectVariable

from tilecore._language.ir import Value

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
_REFLECTED_COMPARISONS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _call_operator(name: str, reflected_name: str, translator: Any, left: Any, right: Any) -> Any:
    """Returns None, which selects Dynamo's next handler, unless an operand is a traced value."""
    if isinstance(left, SymNodeVariable):
        name, left, right = reflected_name, right, left
    if not isinstance(left.value, Value):
        return None
    return left.call_method(translator, f"__{name}__", [right], {})


def _register_handlers(builtins: Any) -> None:
    operand_types = (UserDefinedObjectVariable, SymNodeVariable)
    reflected_names = {name: f"r{name}" for name in (*_ARITHMETIC, "and", "or", "xor")}
    for name, reflected_name in (reflected_names | _REFLECTED_COMPARISONS).items():
        handler = functools.partial(_call_operator, name, reflected_name)
        for method_name in (f"__{name}__", f"__i{name}__"):
            handlers = builtins._binop_handlers().get(getattr(operator, method_name, None), [])
            handlers[:0] = [(operand_types, handler), (operand_types[::-1], handler)]
    builtins.call_function_handler_cache.clear()


_register_handlers(BuiltinVariable)
