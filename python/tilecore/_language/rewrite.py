"""Rewrites a function so that its loops, branches and boolean operators call `control_flow`."""

import ast
import functools
import linecache
from collections.abc import Iterator, Sequence
from copy import deepcopy
from types import CellType, CodeType, FunctionType
from typing import TypeVar

from tilecore._language import control_flow
from tilecore._language.jumps import can_replace_jumps, replace_jumps
from tilecore._language.references import get_cells
from tilecore._language.snapshot import CONTROL_MODULE
from tilecore._language.source import compile_definition, find_definition
from tilecore._language.syntax import (
    create_assignment,
    create_if,
    find_jump,
    list_bound_names,
    list_loop_jumps,
    parse_at,
    walk_scope,
)

NodeT = TypeVar("NodeT", bound=ast.AST)
# Calls of these read the frame that contains them.
_FRAME_FUNCTIONS = ("eval", "locals", "super", "vars")


def _list_references(node: ast.AST) -> Iterator[str]:
    """Yields each variable in `node`, followed by the attributes that are accessed on it."""
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name):
        yield ast.unparse(node)
    else:
        yield from list_bound_names(node)
        for child in ast.iter_child_nodes(node):
            yield from _list_references(child)


def _parse_expression(source: str, location: ast.AST) -> ast.expr:
    statement = parse_at(source, location)
    assert isinstance(statement, ast.Expr)
    return statement.value


def _create_call(source: str, location: ast.AST, *arguments: ast.expr) -> ast.Call:
    """Parses a call of a function in `control_flow`, and prepends `arguments`."""
    call = _parse_expression(f"{CONTROL_MODULE}.{source}", location)
    assert isinstance(call, ast.Call)
    call.args[:0] = arguments
    return call


def _create_lambda(body: ast.expr, parameters: str = "") -> ast.Lambda:
    function = _parse_expression(f"lambda {parameters}: None", body)
    assert isinstance(function, ast.Lambda)
    function.body = body
    return function


def _can_move_into_lambda(expressions: Sequence[ast.expr]) -> bool:
    return not any(
        isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(node, ast.Name) and node.id in _FRAME_FUNCTIONS)
        for expression in expressions
        for node in ast.walk(expression)
    )


def _format_accessor(body: Sequence[ast.AST]) -> str:
    """Returns the source of the argument `accessor` for `control_flow`.

    The accessor is never called. It turns the variables of `body` into cells that `control_flow`
    can read and write, and its bytecode lists the globals of `body`.
    """
    references = {reference for node in body for reference in _list_references(node)}
    return f"lambda: [{', '.join([CONTROL_MODULE, *sorted(references)])}]"


def _describe_body(body: Sequence[ast.AST]) -> str:
    """Returns the source of the arguments `jump_line` and `accessor`."""
    return f"{find_jump(body)}, {_format_accessor(body)}"


def _describe_loop(body: Sequence[ast.AST], flag: str | None) -> str:
    """Returns the source of the arguments `jump_line` to `flag_accessor`."""
    assigned = sorted({name for node in walk_scope(body) for name in list_bound_names(node)})
    return f"{_describe_body(body)}, {assigned}, {flag and f'lambda: {flag}'}"


def _expand_comparison(node: ast.Compare) -> ast.expr:
    """Turns `a < b < c` into `(lambda x, y: x < y and y < c)(a, b)`."""
    names = f"{CONTROL_MODULE}_left", f"{CONTROL_MODULE}_right"
    left, right = (ast.Name(name, ast.Load()) for name in names)
    first = ast.Compare(left, node.ops[:1], [right])
    rest = ast.Compare(deepcopy(right), node.ops[1:], node.comparators[1:])
    conjunction = ast.copy_location(ast.BoolOp(ast.And(), [first, rest]), node)
    function = _create_lambda(conjunction, ", ".join(names))
    call = ast.Call(function, [node.left, node.comparators[0]], [])
    return ast.fix_missing_locations(ast.copy_location(call, node))


def _convert_to_condition(node: ast.expr) -> ast.expr:
    """Returns the truth value of `node`. The operands of `and` and `or` may then differ in type."""
    if isinstance(node, ast.BoolOp):
        node.values = list(map(_convert_to_condition, node.values))
        return node
    return _create_call("to_condition()", node, node)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, definition: ast.FunctionDef) -> None:
        self.name_count = 0
        self.variables = {name for node in ast.walk(definition) for name in list_bound_names(node)}
        self.variables |= {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}

    def _create_name(self) -> str:
        self.name_count += 1
        return f"{CONTROL_MODULE}{self.name_count}"

    def _visit_block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(block, [])
        self.generic_visit(module)
        return module.body

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        """Rewrites only the methods, as a class's own variables cannot become cells."""
        node.body = [self.visit(x) if isinstance(x, ast.FunctionDef) else x for x in node.body]
        return node

    def visit_MatchValue(self, node: NodeT) -> NodeT:
        return node  # A pattern cannot contain a call.

    visit_MatchClass = visit_MatchMapping = visit_MatchValue

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if isinstance(node.ctx, ast.Load) and node.id in self.variables:
            return _create_call("read_variable()", node, node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        variable = node.value
        self.generic_visit(node)
        if not isinstance(variable, ast.Name) or variable.id not in self.variables:
            return node
        node.value = _create_call("read_variable(is_subscripted=True)", variable, variable)
        is_read = isinstance(node.ctx, ast.Load)
        return _create_call("read_variable()", node, node) if is_read else node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return [node]
        return [parse_at(f"{CONTROL_MODULE}.read_variable({node.target.id})", node), node]

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        left, *rest = node.values
        if not _can_move_into_lambda(rest):
            return self.generic_visit(node)
        right = ast.copy_location(ast.BoolOp(node.op, rest), node) if rest[1:] else rest[0]
        function = "evaluate_and" if isinstance(node.op, ast.And) else "evaluate_or"
        source = f"{function}({_format_accessor(rest)})"
        return _create_call(source, node, self.visit(left), _create_lambda(self.visit(right)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _create_call("negate()", node, self.visit(_convert_to_condition(node.operand)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        arms = [node.body, node.orelse]
        if not _can_move_into_lambda(arms):
            return self.generic_visit(node)
        source = f"choose({_format_accessor(arms)})"
        condition = self.visit(_convert_to_condition(node.test))
        return _create_call(source, node, condition, *(_create_lambda(self.visit(x)) for x in arms))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 and _can_move_into_lambda(node.comparators[1:]):
            return self.generic_visit(_expand_comparison(node))
        self.generic_visit(node)
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.Is | ast.IsNot):
            return node
        expected = isinstance(node.ops[0], ast.Is)
        return _create_call(f"compare_identity({expected})", node, node.left, *node.comparators)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_type_query = isinstance(node.func, ast.Name) and node.func.id == "type"
        self.generic_visit(node)
        is_unary = len(node.args) == 1 and not isinstance(node.args[0], ast.Starred)
        if is_type_query and is_unary and not node.keywords:
            return _create_call("get_type()", node, node.func, *node.args)
        return node

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        flag, header = None, node.iter
        prologue: list[ast.stmt] = []
        epilogue: list[ast.stmt] = []
        if can_replace_jumps(node):
            has_break = any(isinstance(x, ast.Break) for x in list_loop_jumps(node.body))
            replace_jumps(node, name := self._create_name())
            if has_break:
                flag, item = name, f"{name}_item"
                # An unrolled loop has further iterations after a traced `break`.
                binding = ast.Assign([node.target], _parse_expression(item, node))
                body = [ast.copy_location(binding, node.target), *node.body]
                node.target = ast.copy_location(ast.Name(item, ast.Store()), node.target)
                node.body = [create_if(flag, body, header)]
                prologue = [parse_at(f"{flag} = True", header)]
                epilogue = [create_if(flag, node.orelse, header)] if node.orelse else []
                node.orelse = []
        source = f"iterate({_describe_loop([node.target, *node.body], flag)})"
        is_range = isinstance(header, ast.Call) and ast.unparse(header.func) == "range"
        self.generic_visit(node)
        if is_range and isinstance(header, ast.Call) and not header.keywords:
            node.iter = _create_call("make_range()", header, header.func, *header.args)
        node.iter = _create_call(source, header, node.iter)
        return [*prologue, node, *self._visit_block(epilogue)]

    def visit_While(self, node: ast.While) -> ast.AST | list[ast.stmt]:
        """Evaluates the test before the loop and at the end of each iteration without a `break`."""
        if not can_replace_jumps(node):
            return self.generic_visit(node)
        flag, condition, header = self._create_name(), self._create_name(), node.test
        test = create_assignment(condition, _convert_to_condition(node.test), header)
        replace_jumps(node, flag)
        prologue = [parse_at(f"{flag} = True", header), deepcopy(test)]
        next_test = create_if(flag, [test], header)
        next_test.orelse = [parse_at(f"{condition} = False", header)]
        body = [parse_at(f"{flag} = True", header), *node.body, next_test]
        loop = parse_at(f"for {flag}_item in None: pass", header)
        assert isinstance(loop, ast.For)
        loop.iter = _create_call(f"iterate_while({_describe_loop(body, condition)})", header)
        loop.body = self._visit_block(body)
        epilogue: list[ast.stmt] = [create_if(flag, node.orelse, header)] if node.orelse else []
        return [*self._visit_block(prologue), loop, *self._visit_block(epilogue)]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        name = self._create_name()
        source, header = f"Branch({_describe_body(node.body + node.orelse)})", node.test
        node.test = _convert_to_condition(node.test)
        self.generic_visit(node)
        statements: list[ast.stmt] = [
            create_assignment(name, _create_call(source, header, node.test), header)
        ]
        for arm, body in ((True, node.body), (False, node.orelse)):
            leave = parse_at(f"{name}.leave()", header)
            statements.append(create_if(f"{name}.enter({arm})", [*body, leave], header))
        return statements


@functools.lru_cache(maxsize=1024)
def _rewrite_code(code: CodeType, filename: str) -> CodeType | None:
    """`filename` is part of the key, as code objects compare equal without it."""
    if code.co_name == "<lambda>" or (definition := find_definition(code)) is None:
        return None
    rewritten = _Rewriter(definition).visit(definition)
    return compile_definition(rewritten, code, [*code.co_freevars, CONTROL_MODULE])


def rewrite(function: FunctionType) -> FunctionType:
    """Returns `function` itself if its source is unavailable. It then has no run-time loops."""
    filename = function.__code__.co_filename
    linecache.lazycache(filename, function.__globals__)
    if (code := _rewrite_code(function.__code__, filename)) is None:
        return function
    cells = {**get_cells(function), CONTROL_MODULE: CellType(control_flow)}
    closure = tuple(cells[variable] for variable in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result
