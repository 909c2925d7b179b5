"""Moves a kernel's float arithmetic from the host, which has only integers, into its launches."""

import copy
from collections.abc import Iterator

from tilecore._language.ir import Block, Operation
from tilecore._language.types import DType


def _walk(operation: Operation) -> Iterator[Operation]:
    yield operation
    for block in filter(None, operation.regions):
        for nested in block.operations:
            yield from _walk(nested)


def _list_used_names(operation: Operation) -> set[str]:
    return {operand.name for nested in _walk(operation) for operand in nested.operands}


def _is_arithmetic(operation: Operation) -> bool:
    names = "arith.", "math.", "scf.if", "scf.yield"
    is_pure = all(nested.name.startswith(names) for nested in _walk(operation))
    return is_pure and bool(operation.results) and operation.name != "arith.constant"


def _needs_gpu(operation: Operation) -> bool:
    return any(
        nested.name.startswith("math.")
        or any(isinstance(x.type, DType) and x.type.is_float for x in nested.operands)
        or any(isinstance(x.type, DType) and x.type.is_float for x in nested.results)
        for nested in _walk(operation)
    )


class _Sinker:
    def __init__(self) -> None:
        self.moved: list[Operation] = []
        self.moved_names: set[str] = set()
        self.has_host_user = False

    def rewrite_host_block(self, block: Block) -> Block:
        result = copy.copy(block)
        result.operations = []
        for operation in block.operations:
            if _is_arithmetic(operation) and (
                _needs_gpu(operation) or self.moved_names & _list_used_names(operation)
            ):
                self.moved.append(operation)
                self.moved_names.update(value.name for value in operation.results)
                continue
            self.has_host_user |= any(x.name in self.moved_names for x in operation.operands)
            is_launch = operation.name == "tile.launch"
            rewrite = self._rewrite_launch_body if is_launch else self.rewrite_host_block
            result.operations.append(clone := copy.copy(operation))
            clone.regions = [region and rewrite(region) for region in operation.regions]
        return result

    def _rewrite_launch_body(self, body: Block) -> Block:
        if not self.moved:
            return body
        result = copy.copy(body)
        result.operations = list(body.operations)
        used_names = set().union(*map(_list_used_names, body.operations))
        for operation in reversed(self.moved):
            if any(value.name in used_names for value in operation.results):
                result.operations.insert(0, operation)
                used_names |= _list_used_names(operation)
        return result


def sink_float_arithmetic(body: Block) -> Block:
    """Returns the function `body`, in which each launch computes the float scalars that it uses.

    If the host itself needs one, `body` stays as it is, and the compiler rejects it.
    """
    sinker = _Sinker()
    result = sinker.rewrite_host_block(body)
    return body if sinker.has_host_user else result
