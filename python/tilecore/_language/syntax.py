"""Queries on Python's syntax trees."""

import ast
from collections.abc import Iterator, Sequence

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def walk_scope(nodes: Sequence[ast.AST], *, enters_loops: bool = True) -> Iterator[ast.AST]:
    """Yields the nodes that belong to the same function."""
    for node in nodes:
        yield node
        if isinstance(node, ast.For | ast.AsyncFor | ast.While) and not enters_loops:
            yield from walk_scope(node.orelse, enters_loops=False)
        elif not isinstance(node, (*_SCOPES, *_COMPREHENSIONS)):
            yield from walk_scope(list(ast.iter_child_nodes(node)), enters_loops=enters_loops)


def list_bound_names(node: ast.AST) -> list[str]:
    """Returns the variables that `node` itself assigns or deletes."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
        return [node.name] if node.name else []
    return [node.rest] if isinstance(node, ast.MatchMapping) and node.rest else []


def list_loop_jumps(body: Sequence[ast.AST]) -> list[ast.Break | ast.Continue]:
    """Returns each `break` and `continue` in `body` that belongs to a loop around `body`."""
    outside_loops = walk_scope(body, enters_loops=False)
    return [node for node in outside_loops if isinstance(node, ast.Break | ast.Continue)]


def find_jump(body: Sequence[ast.AST]) -> int | None:
    """Returns the line of the first statement that transfers control out of `body`."""
    exits = [n for n in walk_scope(body) if isinstance(n, ast.Return | ast.Yield | ast.YieldFrom)]
    return min((node.lineno for node in (*exits, *list_loop_jumps(body))), default=None)


def parse_at(source: str, location: ast.AST) -> ast.stmt:
    """Parses a statement that errors attribute to `location`."""
    (statement,) = ast.parse(source).body
    for node in ast.walk(statement):
        ast.copy_location(node, location)
    return statement


def create_assignment(name: str, value: ast.expr, location: ast.AST) -> ast.Assign:
    assignment = parse_at(f"{name} = None", location)
    assert isinstance(assignment, ast.Assign)
    assignment.value = value
    return assignment


def create_if(test: str, body: list[ast.stmt], location: ast.AST) -> ast.If:
    branch = parse_at(f"if {test}: pass", location)
    assert isinstance(branch, ast.If)
    branch.body = body
    return branch
