"""What run-time loops and branches share: the values that they can yield, and their side effects.

A `Snapshot` shows which variables, items and attributes a body changes, directly or through calls.
Those become the results of the statement's op. A change that no result can express is an error.
"""

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NoReturn

from tilecore._language import ir
from tilecore._language.ir import Block, Value
from tilecore._language.promotion import is_outside_f32
from tilecore._language.snapshot import (
    Contents,
    OpaqueStorage,
    Snapshot,
    Storage,
    has_same_contents,
)
from tilecore._language.tiles import Tile, convert_to_type
from tilecore._language.types import DType, OpaqueType, TileType, Type, f32, f64, i1, i32, i64

# The contents of storages, by `Storage.identity`.
State = dict[Any, Contents]
# The identity of a storage, then the keys that lead to one of the objects nested in it.
Path = tuple[Any, ...]


class Unavailable:
    """Replaces a variable or an item that has no single value. Reading it raises."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __repr__(self) -> str:
        return f"<{self.reason}>"


class MergeError(Exception):
    """Values from different control flow paths have no common representation."""


class AliasGroup:
    """Lists or dicts that may be the same object at run time, so none of them may be modified."""

    def __init__(self, name: str, members: Sequence[Any]) -> None:
        self.name = name
        self.members = list(members)
        self.contents = [Storage(member, name).read() for member in members]

    def check_unmodified(self) -> None:
        for member, contents in zip(self.members, self.contents, strict=True):
            if not has_same_contents(Storage(member, self.name).read(), contents):
                raise TypeError(
                    f"a run-time loop or branch selects which {type(member).__name__} "
                    f"'{self.name}' refers to, so it and its aliases cannot be modified; "
                    "assign a copy instead"
                )


class ControlState:
    """The state that the loops and branches of one trace share."""

    def __init__(self, external: Snapshot) -> None:
        self.external = external
        """The objects that existed before the trace, and outlive it."""
        self.open_statements: list[Statement] = []
        self.alias_groups: list[AliasGroup] = []
        self.has_unavailable_items = False

    def is_aliased(self, value: Any) -> bool:
        return any(value is member for group in self.alias_groups for member in group.members)

    def check_aliases(self) -> None:
        for group in self.alias_groups:
            group.check_unmodified()

    def check_closed(self, depth: int = 0) -> None:
        """Raises unless exactly `depth` statements are open."""
        if len(self.open_statements) > depth:
            self.open_statements[-1].raise_syntax_error(
                "cannot catch an exception outside the run-time loop or branch that raised it"
            )
        self.check_aliases()


def _get_control_state() -> ControlState:
    trace = ir.get_trace()
    trace.control = trace.control or ControlState(Snapshot())
    state: ControlState = trace.control
    return state


def get_data_type(leaf: object) -> Type | None:
    """Returns the type in which a loop or a branch can yield `leaf`, if it can."""
    if type(leaf) is float and (f64 in ir.get_trace().used_dtypes or is_outside_f32(leaf)):
        return f64
    if type(leaf) in (bool, int, float):
        return ir.get_natural_dtype(leaf)  # type: ignore[arg-type]
    if isinstance(leaf, Tile) or (
        isinstance(leaf, Value) and isinstance(leaf.type, OpaqueType) and leaf.type.is_data
    ):
        return leaf.type
    return None


def can_yield_as(leaf: object, type: Type) -> bool:
    """Whether `leaf` can be yielded as `type` from the innermost open block."""
    if isinstance(leaf, int | float) and isinstance(type, DType | TileType):
        dtype = type.dtype if isinstance(type, TileType) else type
        is_integer = isinstance(leaf, bool if dtype == i1 else int)
        if dtype.is_float:
            return type != f32 or not is_outside_f32(leaf)
        return is_integer and dtype.can_hold(leaf)
    if not isinstance(leaf, Value) or leaf.is_overwritten or not ir.is_in_scope(leaf):
        return False
    return leaf.type == type or (leaf.type, type) in ((f32, f64), (i32, i64))


def convert_to_yield(leaf: Any, type: Any) -> Value:
    return leaf if isinstance(leaf, Value) and leaf.type == type else convert_to_type(leaf, type)


def create_merged_value(block: Block, type: Type) -> Value:
    value: Value = block.create_value(type)
    value.is_merged = True
    return value


def get_items(value: Any, *states: State) -> Contents | None:
    """Returns the items of a tuple, list or dict, as of the first of `states` that has them."""
    if type(value) in (list, dict):
        storage = Storage(value, "")
        recorded = (state[storage.identity] for state in states if storage.identity in state)
        return next(recorded, storage.read())
    is_tuple = type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make"))
    return dict(enumerate(value)) if is_tuple else None


def create_container(prototype: Any, items: Contents) -> Any:
    cls = type(prototype)
    return items if cls is dict else getattr(cls, "_make", cls)(items.values())


def snapshot_frames() -> Snapshot:
    """Returns a snapshot of everything that the frames of the traced function can reach."""
    snapshot = Snapshot()
    for frame in ir.iterate_user_frames():
        snapshot.add_frame(frame)
    return snapshot


class Statement:
    """A loop or a branch that executes at run time."""

    def __init__(self, kind: str, jump_line: int | None, accessor: FunctionType) -> None:
        self.kind = kind
        self.filename, self.line = accessor.__code__.co_filename, accessor.__code__.co_firstlineno
        if jump_line is not None:
            self.line = jump_line
            self.raise_syntax_error(
                "cannot jump out of a loop or a branch that runs on the GPU, except with a `break` "
                "or a `continue` that is in no `try` statement"
            )
        self.control = _get_control_state()
        self.snapshot = Snapshot().add(accessor, "")
        self.depth = len(self.control.open_statements)
        self.control.open_statements.append(self)

    def raise_syntax_error(self, message: str) -> NoReturn:
        raise SyntaxError(message, (self.filename, self.line, None, None))

    def find_changes(self) -> State:
        """Returns what the body has changed. Raises if a change cannot be undone."""
        self.control.check_closed(self.depth + 1)
        changes = self.snapshot.find_changes()
        for identity in changes:
            storage = self.snapshot.storages[identity]
            if isinstance(storage, OpaqueStorage):
                raise TypeError(
                    f"a run-time {self.kind} cannot modify '{storage.name}', a "
                    f"{type(storage.owner).__name__}; keep its state in variables, lists or dicts"
                )
        if external := [key for key in changes if key in self.control.external.storages]:
            name = self.snapshot.storages[external[0]].name
            self.snapshot.restore(changes)
            raise TypeError(
                f"a run-time {self.kind} cannot modify '{name}', "
                "which is defined outside the kernel"
            )
        return changes

    def invalidate(self, identity: Any, reason: str) -> Contents:
        """Returns the contents that make a variable unreadable. Raises for any other storage."""
        if not self.snapshot.storages[identity].is_variable:
            raise TypeError(reason) from None
        return {0: Unavailable(reason)}

    def describe(self, path: Path) -> str:
        storage = self.snapshot.storages[path[0]]
        nested = "".join(f"[{key!r}]" for key in path[2:])
        return storage.describe_item(path[1]) + nested if path[1:] else storage.name
