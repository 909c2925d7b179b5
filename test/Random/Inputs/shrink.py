"""Shrinks a failing program while it keeps failing for the same reason."""

import copy
import dataclasses

from builder import create_constant_op
from program import Shared, Softmax, Tile, View


def list_blocks(program):
    return [program.body, *(region for _, op in program.body.walk() for region in op.regions)]


def list_values(program):
    for block in list_blocks(program):
        yield from block.arguments
        for op in block.ops:
            yield from op.results


def list_use_lists(program):
    """Returns every list of operands and of yielded values."""
    return [op.operands for _, op in program.body.walk()] + [
        x.yielded for x in list_blocks(program)
    ]


def replace_uses(program, old, new):
    for uses in list_use_lists(program):
        uses[:] = [new if value is old else value for value in uses]


WRITING_OPS = "tile.store", "tile.scatter", "tile.atomic", "tile.atomic_at"


def remove_dead_code(program):
    body = program.body
    while True:
        used = {value for _, op in body.walk() for value in op.operands}
        body.yielded = [view for view in body.yielded if view in used]
        used |= {value for block in list_blocks(program) for value in block.yielded}
        dead = [
            (block, op)
            for block, op in body.walk()
            if op.name not in WRITING_OPS
            and used.isdisjoint(op.results)
            and not any(x.name in WRITING_OPS for region in op.regions for _, x in region.walk())
        ]
        if not dead:
            body.arguments = [value for value in body.arguments if value in used]
            return
        for block, op in dead:
            block.ops.remove(op)


def inline_region(program, block, op, region):
    """Replaces `op` by `region`: a branch becomes unconditional, and a loop runs once."""
    starts = op.operands[:1] + op.operands[3:] if op.name == "scf.for" else []
    for argument, start in zip(region.arguments, starts, strict=True):
        replace_uses(program, argument, start)
    for result, value in zip(op.results, region.yielded, strict=True):
        replace_uses(program, result, value)
    index = block.ops.index(op)
    block.ops[index : index + 1] = region.ops


def inline_while(program, block, op):
    """Replaces `op` by one execution of each of its regions."""
    before, after = op.regions
    steps = [
        (before.arguments, op.operands, 0),
        (after.arguments, before.yielded, 1),
        (op.results, after.yielded, 0),
    ]
    for values, replacements, first in steps:
        for index, value in enumerate(values, first):
            replace_uses(program, value, replacements[index])
    index = block.ops.index(op)
    block.ops[index : index + 1] = before.ops + after.ops


def drop_result(program, op, index):
    if op.name == "scf.for":
        start = op.operands.pop(3 + index)
        replace_uses(program, op.regions[0].arguments.pop(1 + index), start)
        replace_uses(program, op.results.pop(index), start)
        del op.regions[0].yielded[index]


def make_constant(program, block, op):
    literal = 1 if isinstance(op.results[0].type, Tile) else op.results[0].max_value
    block.ops[block.ops.index(op)] = create_constant_op(op.results[0], literal)


def resize_tiles(program, old, new):
    def resize_type(type):
        if isinstance(type, Shared):
            return Shared(resize_type(type.tile), type.contiguous)
        if not isinstance(type, Tile | Softmax):
            return type
        sizes = {key: new for key, size in vars(type).items() if size == old}
        return dataclasses.replace(type, **sizes)

    for value in list_values(program):
        value.type = resize_type(value.type)
    for _, op in program.body.walk():
        op.sizes = tuple(new if size == old else size for size in op.sizes)


def change_view(program, value, changes):
    value.type = dataclasses.replace(value.type, **changes)


def list_edits(program):
    """Yields tuples of a function and its arguments after `program`, largest reduction first."""
    ops = list(program.body.walk())[::-1]
    for block, op in ops:
        if op.name == "tile.store":
            yield (lambda _, block, op: block.ops.remove(op)), block, op
    for key in program.schedule:
        yield (lambda program, key: program.schedule.pop(key)), key
    if program.flags:
        yield (lambda program: program.flags.clear(),)
    for block, op in ops:
        if len(op.results) == 1 and op.name != "arith.constant":
            result = op.results[0]
            if isinstance(result.type, Tile | str):
                yield make_constant, block, op
            for operand in op.operands:
                if operand.type == result.type:
                    yield replace_uses, result, operand
        if op.name == "scf.while":
            yield inline_while, block, op
        elif op.name.startswith("scf."):
            for region in op.regions:
                yield inline_region, block, op, region
        if op.name == "scf.for" and len(op.results) > 1:
            for index in range(len(op.results)):
                yield drop_result, op, index
    tiles = [value.type for value in list_values(program) if isinstance(value.type, Tile)]
    for old in sorted({size for x in tiles for size in (x.rows, x.columns)}, reverse=True):
        for new in (16, 64):
            if new < old:
                yield resize_tiles, old, new
    for value in program.body.arguments:
        if isinstance(value.type, View) and value.type.contiguous >= 0:
            yield change_view, value, {"contiguous": -1}


def shrink(program, still_fails, max_runs=150):
    """Returns a reduced `program`. An edit that makes it illegal does not satisfy `still_fails`."""
    remove_dead_code(program)
    seen = {str(program)}
    index, has_shrunk = 0, False
    while len(seen) <= max_runs:
        edits = list(list_edits(program))
        if index >= len(edits):
            if not has_shrunk:
                break
            index, has_shrunk = 0, False
            continue
        candidate, (edit, *arguments) = copy.deepcopy((program, edits[index]))
        edit(candidate, *arguments)
        remove_dead_code(candidate)
        text = str(candidate)
        if text not in seen and (seen.add(text) or still_fails(candidate)):
            program, has_shrunk = candidate, True
        else:
            index += 1
    return program
