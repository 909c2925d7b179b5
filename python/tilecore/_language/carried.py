"""Finds the values that a run-time loop carries from one iteration to the next."""

from collections.abc import Callable, Iterator, Sequence
from types import CellType, FunctionType
from typing import Any

from tilecore._language import ir
from tilecore._language.ir import Block, Value
from tilecore._language.python_numbers import has_python_type, set_carried_origin
from tilecore._language.references import get_cells
from tilecore._language.snapshot import Contents, Snapshot, Storage, is_same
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
from tilecore._language.types import DType


def _can_retype_literal(initial: object, final: object) -> bool:
    """Whether a loop can carry the Python number `initial` in the scalar type of `final`."""
    if not isinstance(initial, int | float) or not isinstance(final, Tile) or final.shape:
        return False
    return can_yield_as(initial, final.type) and final.dtype.bits == 64


class Loop(Statement):
    """Traces the body again until it changes nothing that the loop does not already carry."""

    body: Block
    can_carry = True

    def __init__(
        self,
        jump_line: int | None,
        accessor: FunctionType,
        assigned: list[str],
        flag: CellType | None,
    ) -> None:
        """`flag` is a variable that is true at the start of an iteration. False ends the loop."""
        super().__init__("loop", jump_line, accessor)
        self.flag = flag or CellType()
        for identity in [key for key, x in self.snapshot.storages.items() if x.owner is flag]:
            del self.snapshot.storages[identity], self.snapshot.contents[identity]
        self.carried: set[Path] = set()
        """The values that differ between iterations, and the containers that they are nested in."""
        self.literal_types: dict[Path, DType] = {}
        """For carried Python numbers that the body replaces with a scalar of another type."""
        self.ambiguous: set[Path] = set()
        """The carried Python numbers whose Python type the body may change."""
        self.invalid: dict[Any, str] = {}
        """By identity: the variables that the loop changes but cannot carry, with the reason."""
        self.invalid_items: dict[Path, str] = {}
        """The same for items of lists and dicts, which the body may still assign and then read."""
        self.aliases: dict[Path, list[Any]] = {}
        """For carried containers: the objects with other references that they may be."""
        cells = [cell for name, cell in get_cells(accessor).items() if name in assigned]
        for identity, storage in self.snapshot.storages.items():
            is_local = identity not in self.control.external.storages
            if is_local and any(storage.owner is cell for cell in cells):
                for key, value in self.snapshot.contents[identity].items():
                    self._predict_carried((identity, key), value)

    def _predict_carried(self, path: Path, value: Any) -> None:
        """Saves one pass over the body for a variable that it assigns."""
        if type(value) is Unavailable:
            self.invalid[path[0]] = value.reason
        elif get_data_type(value):
            self.carried.update(path[:length] for length in range(1, len(path) + 1))
        elif type(value) is tuple:
            for index, item in enumerate(value):
                self._predict_carried((*path, index), item)

    def trace_body(
        self, create_body: Callable[[], Block], compute_item: Callable[[], Any]
    ) -> Iterator[Any]:
        """Yields the loop's item for each pass over the body. Leaves the last pass's block open."""
        trace = ir.get_trace()
        operation_count, group_count = trace.operation_count, len(self.control.alias_groups)
        while True:
            self.body = create_body()
            self._substitute_arguments()
            self.flag.cell_contents = True
            self.body.__enter__()
            yield compute_item()
            changes = self.find_changes()
            if self._collect_yields(changes):
                return
            self.body.__exit__()
            self.snapshot.restore(changes)
            trace.operation_count = operation_count
            del self.control.alias_groups[group_count:]

    def _substitute_arguments(self) -> None:
        """Replaces each carried value with an argument of the body."""
        self.initial: dict[Path, Any] = {}
        self.values: dict[Path, Value] = {}
        self.references: Snapshot | None = None
        self._write_carried()

    def _write_carried(self) -> None:
        state: State = {}
        self.copies: list[tuple[Path, Any]] = []
        for identity, contents in self.snapshot.contents.items():
            if (identity,) in self.carried and identity not in self.invalid:
                try:
                    state[identity] = {
                        key: self._substitute_item((identity, key), item)
                        for key, item in contents.items()
                    }
                except MergeError as error:
                    self.invalid[identity] = str(error)
            if identity in self.invalid:
                state[identity] = self.invalidate(identity, self.invalid[identity])
        self.snapshot.write(state)
        for path, copy in self.copies:
            if path in self.aliases:
                group = AliasGroup(self.describe(path), [copy, *self.aliases[path]])
                self.control.alias_groups.append(group)

    def _substitute_item(self, path: Path, item: Any) -> Any:
        try:
            if path not in self.invalid_items:
                return self._substitute(path, item, is_shared=False)
        except MergeError as error:
            self._invalidate_item(path, error)
        # Every read is checked only if one variable holds the sole reference to the container.
        owner = self.snapshot.storages[path[0]].owner
        if self._count_references(owner) != 1 or not any(
            storage.is_variable and self.snapshot.contents[identity].get(0) is owner
            for identity, storage in self.snapshot.storages.items()
        ):
            raise MergeError(self.invalid_items[path])
        self.control.has_unavailable_items = True
        return Unavailable(self.invalid_items[path])

    def _invalidate_item(self, path: Path, error: MergeError) -> None:
        """Raises `error` unless `path` is an item of a list or a dict of the snapshot."""
        storage = self.snapshot.storages[path[0]]
        if (
            len(path) != 2
            or type(storage) is not Storage
            or type(storage.owner) not in (list, dict)
        ):
            raise error
        self.invalid_items[path] = str(error)

    def _substitute(self, path: Path, value: Any, is_shared: bool) -> Any:
        if path not in self.carried:
            return value
        if not self.can_carry:
            raise MergeError(
                f"'{self.describe(path)}' cannot be carried between iterations of tilecore.tiles"
            )
        if (items := get_items(value, self.snapshot.contents)) is not None:
            is_shared = self._record_alias(path, value, is_shared)
            items = {key: self._substitute((*path, key), x, is_shared) for key, x in items.items()}
            copy = create_container(value, items)
            self.copies.append((path, copy))
            return copy
        if path not in self.values:
            type = self.literal_types.get(path) or get_data_type(value)
            if type is None or not can_yield_as(value, type):
                raise MergeError(
                    f"the loop assigns '{self.describe(path)}', but cannot carry {value!r}"
                )
            self.initial[path] = convert_to_yield(value, type)
            self.values[path] = create_merged_value(self.body, type)
            set_carried_origin(self.values[path], [value], path in self.ambiguous)
        return self.values[path]

    def _collect_yields(self, changes: State) -> bool:
        """Returns whether the body that was just traced is valid for every iteration."""
        size = self._get_analysis_size()
        self.yields: dict[Path, Any] = {}
        self.references = None
        for identity, initial in self.snapshot.contents.items():
            storage = self.snapshot.storages[identity]
            if identity in self.invalid or (storage.is_variable and not initial):
                continue
            if identity in changes or (identity,) in self.carried:
                try:
                    self._match_items((identity,), initial, changes.get(identity, initial), False)
                except MergeError as error:
                    self.invalid[identity] = str(error)
        return size == self._get_analysis_size()

    def _get_analysis_size(self) -> int:
        alias_count = sum(1 + len(objects) for objects in self.aliases.values())
        return (
            len(self.carried)
            + len(self.literal_types)
            + len(self.ambiguous)
            + len(self.invalid)
            + len(self.invalid_items)
            + alias_count
        )

    def _match_items(self, path: Path, initial: Contents, final: Contents, is_shared: bool) -> None:
        if list(initial) != list(final):
            raise MergeError(
                f"a run-time loop cannot add, remove or reorder the items of "
                f"'{self.describe(path)}'"
            )
        self.carried.add(path)
        for key, item in initial.items():
            try:
                if (*path, key) not in self.invalid_items:
                    self._match((*path, key), item, final[key], is_shared)
            except MergeError as error:
                self._invalidate_item((*path, key), error)

    def _match(self, path: Path, initial: Any, final: Any, is_shared: bool) -> None:
        if path not in self.carried and is_same(initial, final):
            return
        items, argument = get_items(initial, self.snapshot.contents), self.values.get(path)
        if items is not None and type(final) is type(initial):
            is_shared = path in self.carried and self._record_alias(path, final, is_shared)
            self._match_items(path, items, get_items(final) or {}, is_shared)
        elif argument is not None and can_yield_as(final, argument.type):
            self.yields[path] = final
            if argument.has_python_type and not has_python_type(final, argument.type):
                self.ambiguous.add(path)
        elif (
            argument is not None
            and path not in self.literal_types
            and _can_retype_literal(initial, final)
        ):
            self.literal_types[path] = final.type
        elif argument is None and (get_data_type(initial) or not self.can_carry):
            self.carried.add(path)
        else:
            message = (
                f"'{self.describe(path)}' enters the loop as "
                f"{initial if argument is None else argument!r} but ends an iteration as "
                f"{final!r}; initialize it with its final type, for example with tilecore.zeros or "
                "tilecore.full"
            )
            raise (TypeError if argument is not None and argument.is_used else MergeError)(message)

    def _count_references(self, container: Any) -> int:
        self.references = self.references or snapshot_frames()
        return self.references.reference_counts[id(container)]

    def _record_alias(self, path: Path, container: Any, is_shared: bool) -> bool:
        """Returns whether `container` is also reachable other than through `path`."""
        is_shared |= self._count_references(container) > 1 or self.control.is_aliased(container)
        if is_shared and not isinstance(container, tuple):
            aliases = self.aliases.setdefault(path, [])
            is_recorded = (id(container), None) in self.snapshot.storages
            if is_recorded and not any(container is alias for alias in aliases):
                aliases.append(container)
        return is_shared

    def close_body(self, control_values: Sequence[Value] = ()) -> list[Value]:
        """Yields `control_values` and the carried values. Returns the latter's initial values."""
        arguments = [self.values[path] for path in self.yields]
        pairs = zip(self.yields.values(), arguments, strict=True)
        ir.emit("scf.yield", [*control_values, *(convert_to_yield(x, y.type) for x, y in pairs)])
        self.body.__exit__()
        self.body.arguments += arguments
        return [self.initial[path] for path in self.yields]

    def finish(self, results: Sequence[Value] = ()) -> None:
        """Assigns the `results` of the loop's op to whatever held the carried values."""
        for path, result in zip(self.yields, results, strict=True):
            result.is_merged = True
            set_carried_origin(result, [self.values[path]])
            self.values[path] = result
        self._write_carried()
        self.control.open_statements.pop()
