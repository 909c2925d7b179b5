"""Implements `if`, conditional expressions, `and`, `or` and `not`, with `scf.if` if traced."""

from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

from tilecore._language import ir
from tilecore._language.ir import Block, Value
from tilecore._language.launch import BranchBlock
from tilecore._language.python_numbers import set_carried_origin
from tilecore._language.snapshot import Contents, Snapshot, is_same
from tilecore._language.statements import (
    AliasGroup,
    MergeError,
    Path,
    State,
    Statement,
    Unavailable,
    can_yield_as,
    convert_to_yield,
    create_container,
    create_merged_value,
    get_data_type,
    get_items,
    snapshot_frames,
)
from tilecore._language.tiles import Tile
from tilecore._language.types import Type, i1


def to_condition(value: Any) -> Any:
    """Returns the truth value of `value`, as a `bool` or as a traced i1."""
    if not isinstance(value, Value):
        return bool(value)
    if not isinstance(value, Tile) or value.shape:
        raise TypeError(
            f"`if` takes a scalar, not {value!r}, as do `while`, `and`, `or` and `not`; "
            "use tilecore.where, &, | and ~"
        )
    return value if value.dtype == i1 else value != 0


def negate(value: Any) -> Any:
    """Replaces `not value`."""
    return to_condition(value) ^ True


class _Arm(NamedTuple):
    block: Block
    changes: State


class _TracedBranch(Statement):
    def __init__(self, condition: Value, jump_line: int | None, accessor: FunctionType) -> None:
        super().__init__("branch", jump_line, accessor)
        self.condition = to_condition(condition)
        self.arms: list[_Arm] = []
        self.results: list[tuple[Sequence[Any], Value]] = []
        self.references: list[Snapshot] = []
        self.aliases: list[tuple[str, list[Any]]] = []

    def enter(self) -> None:
        self.block = BranchBlock().__enter__()
        self.group_count = len(self.control.alias_groups)

    def leave(self) -> None:
        changes = self.find_changes()
        self.block.__exit__()
        self.arms.append(_Arm(self.block, changes))
        # The alias groups of one arm apply to the code after the branch, but not for the other.
        groups = self.control.alias_groups[self.group_count :]
        self.aliases += [(group.name, group.members) for group in groups]
        del self.control.alias_groups[self.group_count :]
        self.snapshot.restore(changes)
        if len(self.arms) == 2:
            self._merge_arms()
            self.control.open_statements.pop()

    def _merge_arms(self) -> None:
        state: State = {}
        for identity in {**self.arms[0].changes, **self.arms[1].changes}:
            contents = [
                arm.changes.get(identity, self.snapshot.contents[identity]) for arm in self.arms
            ]
            try:
                state[identity] = self._merge_items((identity,), contents, is_shared=False)
            except MergeError as error:
                state[identity] = self.invalidate(identity, str(error))
        for index, arm in enumerate(self.arms):
            with arm.block:
                ir.emit("scf.yield", [convert_to_yield(x[index], y.type) for x, y in self.results])
        types = [result.type for _, result in self.results]
        if_results = ir.emit(
            "scf.if", [self.condition], types, regions=[x.block for x in self.arms]
        )
        for (_, placeholder), result in zip(self.results, if_results, strict=True):
            placeholder.name, result.origin = result.name, placeholder.origin
        self.snapshot.write(state)
        self.control.alias_groups += [AliasGroup(name, members) for name, members in self.aliases]

    def _merge_items(self, path: Path, contents: Sequence[Contents], is_shared: bool) -> Contents:
        first, second = contents
        is_ordered = path[1:] or self.snapshot.storages[path[0]].is_ordered
        if list(first) != list(second) if is_ordered else first.keys() != second.keys():
            name = self.describe(path)
            if not path[1:] and self.snapshot.storages[path[0]].is_variable:
                value = (first or second)[0]
                raise MergeError(
                    f"'{name}' is {value!r} after one branch and unbound after the other"
                )
            raise MergeError(
                f"'{name}' has the keys {list(first)} after one branch "
                f"and {list(second)} after the other"
            )
        return {
            key: self._merge((*path, key), (first[key], second[key]), is_shared) for key in first
        }

    def _merge(self, path: Path, values: Sequence[Any], is_shared: bool) -> Any:
        first, second = values
        if is_same(first, second):
            return first
        for value in values:
            if type(value) is Unavailable:
                raise MergeError(value.reason)
        contents = [get_items(x, arm.changes) for x, arm in zip(values, self.arms, strict=True)]
        if type(first) is type(second) and contents[0] is not None and contents[1] is not None:
            is_shared |= self._is_shared(values)
            copy = create_container(first, self._merge_items(path, contents, is_shared))  # type: ignore[arg-type]
            if is_shared and not isinstance(copy, tuple):
                self.aliases.append((self.describe(path), [copy, *values]))
            return copy
        for value in sorted(values, key=lambda value: not isinstance(value, Value)):
            dtype = get_data_type(value)
            if dtype and all(map(self._can_yield, self.arms, values, [dtype] * 2)):
                self.results.append((values, create_merged_value(ir.get_trace().blocks[-1], dtype)))
                set_carried_origin(self.results[-1][1], values)
                return self.results[-1][1]
        raise MergeError(
            f"'{self.describe(path)}' is {first!r} after one branch and {second!r} after the other"
        )

    def _is_shared(self, containers: Sequence[Any]) -> bool:
        """Whether either arm's container has a second reference at the end of that arm."""
        members = [member for _, group in self.aliases for member in group]
        for container in containers:
            if self.control.is_aliased(container) or any(container is x for x in members):
                return True
        for arm in self.arms[len(self.references) :]:
            self.snapshot.write(arm.changes)
            self.references.append(snapshot_frames())
            self.snapshot.restore(arm.changes)
        pairs = zip(containers, self.references, strict=True)
        return any(snapshot.reference_counts[id(x)] > 1 for x, snapshot in pairs)

    @staticmethod
    def _can_yield(arm: _Arm, leaf: object, type: Type) -> bool:
        with arm.block:
            return can_yield_as(leaf, type)


class Branch:
    """Replaces an `if`. The rewritten code runs each arm between `enter` and `leave`."""

    def __init__(self, condition: Any, jump_line: int | None, accessor: FunctionType) -> None:
        is_traced = isinstance(condition, Value)
        self.traced = _TracedBranch(condition, jump_line, accessor) if is_traced else None
        self.is_true = not is_traced and bool(condition)

    def enter(self, arm: bool) -> bool:
        """Returns whether to run the statements of the `if` (true) or of the `else` (false)."""
        if self.traced is None:
            return self.is_true == arm
        self.traced.enter()
        return True

    def leave(self) -> None:
        if self.traced is not None:
            self.traced.leave()


def choose(
    condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], accessor: FunctionType
) -> Any:
    """Replaces `if_true() if condition else if_false()`."""
    if not isinstance(condition, Value):
        return if_true() if condition else if_false()
    branch, expression = _TracedBranch(condition, None, accessor), SimpleNamespace(value=None)
    branch.snapshot.add(expression, "expression")
    for evaluate in (if_true, if_false):
        branch.enter()
        expression.value = evaluate()
        branch.leave()
    return expression.value


def evaluate_and(left: Any, right: Callable[[], Any], accessor: FunctionType) -> Any:
    """Replaces `left and right()`."""
    return choose(left, right, lambda: _get_short_circuit_value(left, False), accessor)


def evaluate_or(left: Any, right: Callable[[], Any], accessor: FunctionType) -> Any:
    """Replaces `left or right()`."""
    return choose(left, lambda: _get_short_circuit_value(left, True), right, accessor)


def _get_short_circuit_value(left: Any, truth_value: bool) -> Any:
    """A traced i1 becomes a constant, which converts to the type of the right operand."""
    return truth_value if isinstance(left, Value) and left.type == i1 else left
