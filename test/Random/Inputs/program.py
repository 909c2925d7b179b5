"""A tile-level function and the command that runs it, in a form that is easy to shrink."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    element: str

    def __str__(self):
        return f"tensor<{self.rows}x{self.columns}x{self.element}>"

    def replace(self, **changes):
        return dataclasses.replace(self, **changes)

    def transposed(self):
        return Tile(self.columns, self.rows, self.element)


@dataclass(frozen=True)
class Softmax:
    rows: int

    def __str__(self):
        return f"!tile.softmax<{self.rows}>"


@dataclass(frozen=True)
class Shared:
    tile: Tile
    contiguous: int

    def __str__(self):
        shape = str(self.tile).removeprefix("tensor<").removesuffix(">")
        return f"!tile.view<{shape}, shared, contiguous = {self.contiguous}>"


@dataclass(frozen=True)
class View:
    """`shape` is the array's run-time shape, which the type includes only if `static`."""

    shape: tuple[int, ...]
    element: str
    contiguous: int = -1
    static: bool = False
    aligned: bool = False

    def __str__(self):
        sizes = [str(size) if self.static else "?" for size in self.shape]
        return (
            f"!tile.view<{'x'.join([*sizes, self.element])}"
            + (f", contiguous = {self.contiguous}" if self.contiguous >= 0 else "")
            + (", align = 16>" if self.aligned else ">")
        )


@dataclass(eq=False)
class Value:
    """A scalar's `type` is a string. `max_value` is the approximate maximum of a coordinate."""

    type: Tile | Softmax | Shared | View | str
    max_value: int = 0


@dataclass(eq=False)
class Block:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yielded: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[tuple[Block, Op]]:
        for op in list(self.ops):
            yield self, op
            for region in op.regions:
                yield from region.walk()


@dataclass(eq=False)
class Op:
    """In `text`, {0} is an operand, {t0} its type, {r} the first result's, and {s0} a size.

    `sizes` are the constants that must be updated when tiles are resized.
    """

    text: str
    operands: list[Value]
    results: list[Value]
    regions: list[Block] = field(default_factory=list)
    sizes: tuple[int, ...] = ()

    @property
    def name(self):
        return re.match(r"[\w.]+", self.text)[0]


@dataclass
class Program:
    target: str
    seed: int
    body: Block = field(default_factory=Block)
    schedule: dict[str, object] = field(default_factory=dict)
    flags: dict[str, object] = field(default_factory=dict)

    def get_runner_arguments(self):
        """Returns the arguments of kernel-run, except for the file and the device."""
        views = [x.type for x in self.body.arguments if isinstance(x.type, View)]
        return [
            f"--target={self.target}",
            f"--seed={self.seed}",
            "--check",
            *(f"--{name}={value}" for name, value in self.flags.items()),
            *(f"--shape={'x'.join(map(str, view.shape))}" for view in views),
        ]

    def __str__(self):
        return Printer(self).print()


class Printer:
    def __init__(self, program):
        self.program = program
        self.names = {}
        self.lines = [
            f"// RUN: kernel-run %s --device=sim {shlex.join(program.get_runner_arguments())}",
            "",
        ]

    def get_name(self, value):
        return self.names.setdefault(value, f"%{len(self.names)}")

    def format_values(self, values):
        return ", ".join(map(self.get_name, values))

    @staticmethod
    def format_types(values):
        return ", ".join(str(value.type) for value in values)

    def print(self):
        body = self.program.body
        arguments = ", ".join(f"{self.get_name(x)}: {x.type}" for x in body.arguments)
        self.lines.append(
            f"func.func @random({arguments}) -> ({self.format_types(body.yielded)}) {{"
        )
        self.print_block(body, "  ", "return")
        return "\n".join([*self.lines, "}", ""])

    def print_block(self, block, indent, terminator):
        for op in block.ops:
            start = indent + (f"{self.format_values(op.results)} = " if op.results else "")
            self.lines.append(start + self.format_op(op) + (" {" if op.regions else ""))
            if op.name == "scf.while":
                self.print_while_regions(*op.regions, indent)
                continue
            for region in op.regions:
                self.print_block(region, indent + "  ", "scf.yield")
                self.lines.append(indent + ("}" if region is op.regions[-1] else "} else {"))
        if block.yielded:
            values = f"{self.format_values(block.yielded)} : {self.format_types(block.yielded)}"
            self.lines.append(f"{indent}{terminator} {values}")
        elif terminator == "return":
            self.lines.append(indent + terminator)

    def print_while_regions(self, before, after, indent):
        condition, *forwarded = before.yielded
        terminator = f"scf.condition({self.get_name(condition)})"
        self.print_block(Block(ops=before.ops, yielded=forwarded), indent + "  ", terminator)
        arguments = ", ".join(f"{self.get_name(x)}: {x.type}" for x in after.arguments)
        self.lines += [indent + "} do {", f"{indent}^bb0({arguments}):"]
        self.print_block(after, indent + "  ", "scf.yield")
        self.lines.append(indent + "}")

    def format_op(self, op):
        results = f" -> ({self.format_types(op.results)})" if op.results else ""
        fields = {
            "r": op.results[0].type if op.results else "",
            "results": results,
            **{f"t{i}": operand.type for i, operand in enumerate(op.operands)},
            **{f"s{i}": size for i, size in enumerate(op.sizes)},
        }
        if op.regions:
            arguments = op.regions[0].arguments
            fields |= {f"a{i}": self.get_name(argument) for i, argument in enumerate(arguments)}
        if op.name == "scf.for":
            pairs = zip(arguments[1:], op.operands[3:], strict=True)
            carried = ", ".join(
                f"{self.get_name(x)} = {self.get_name(start)}" for x, start in pairs
            )
            fields["carried"] = f" iter_args({carried})" if carried else ""
        if op.name == "scf.while":
            pairs = zip(arguments, op.operands, strict=True)
            carried = ", ".join(f"{self.get_name(x)} = {self.get_name(y)}" for x, y in pairs)
            fields["carried"] = f"({carried}) : ({self.format_types(op.operands)}){results}"
        if op.name == "tile.launch":
            pairs = ", ".join(f"{key} = {value}" for key, value in self.program.schedule.items())
            fields["schedule"] = f" schedule <{pairs}>" if pairs else ""
        return op.text.format(*map(self.get_name, op.operands), **fields)
