"""Replaces the `break` and `continue` statements of a loop with flags and `if` statements."""

import ast

from tilecore._language.syntax import create_if, list_loop_jumps, parse_at, walk_scope


def can_replace_jumps(loop: ast.For | ast.While) -> bool:
    """A jump in a `try` statement interacts with its other clauses, so it stays as it is."""
    nodes = walk_scope(loop.body, enters_loops=False)
    return not list_loop_jumps([x for x in nodes if isinstance(x, ast.Try | ast.TryStar)])


def _always_jumps(block: list[ast.stmt]) -> bool:
    return any(
        isinstance(statement, ast.Break | ast.Continue)
        or (
            isinstance(statement, ast.If)
            and _always_jumps(statement.body)
            and _always_jumps(statement.orelse)
        )
        for statement in block
    )


def _list_blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """Returns the blocks of `statement` that can jump to the loop around it."""
    if isinstance(statement, ast.If):
        return [statement.body, statement.orelse]
    if isinstance(statement, ast.Match):
        return [case.body for case in statement.cases]
    if isinstance(statement, ast.For | ast.AsyncFor | ast.While):
        return [statement.orelse]
    assert isinstance(statement, ast.With | ast.AsyncWith)
    return [statement.body]


def _replace_in_block(block: list[ast.stmt], loop_flag: str, body_flag: str) -> list[ast.stmt]:
    index = next((i for i, statement in enumerate(block) if list_loop_jumps([statement])), None)
    if index is None:
        return block
    statement, rest = block[index], block[index + 1 :]
    if isinstance(statement, ast.Break | ast.Continue):
        flags = f"{loop_flag} = {body_flag}" if isinstance(statement, ast.Break) else body_flag
        return [*block[:index], parse_at(f"{flags} = False", statement)]
    if isinstance(statement, ast.If):
        # The rest joins the only arm that reaches it, and so can read that arm's variables.
        for arm, other in ((statement.body, statement.orelse), (statement.orelse, statement.body)):
            if _always_jumps(arm):
                other += rest
                rest = []
    for nested in _list_blocks(statement):
        nested[:] = _replace_in_block(nested, loop_flag, body_flag)
    if rest:
        rest = [create_if(body_flag, _replace_in_block(rest, loop_flag, body_flag), statement)]
    return [*block[:index], statement, *rest]


def replace_jumps(loop: ast.For | ast.While, loop_flag: str) -> None:
    """Makes each jump skip the rest of the body. A `break` also assigns False to `loop_flag`."""
    if list_loop_jumps(loop.body):
        body_flag = f"{loop_flag}_in_body"
        loop.body = [
            parse_at(f"{body_flag} = True", loop),
            *_replace_in_block(loop.body, loop_flag, body_flag),
            parse_at(f"del {body_flag}", loop),
        ]
