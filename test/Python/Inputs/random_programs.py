"""Generates random Python functions with loops, jumps, branches and mutation, on small integers."""

import random

PRELUDE = """
import dataclasses
import itertools
import types

import tilecore as tc


@dataclasses.dataclass(slots=True)
class Accumulator:
    total: int

    def add(self, value):
        self.total = (self.total + value) % 101


def increment(items, index, value):
    items[index] = (items[index] + value) % 101


def repeat_add(items, count):
    for index in range(count):
        items[0] = (items[0] + index) % 101
"""
SETUP = """
def program(n, m, step):
    a, b, c, i, j, k = 1, n, 3, -1, -2, -3
    remaining_i = remaining_j = remaining_k = 0
    pair, left, right = (4, m), [5, 6], [7, 8]
    table, state = {"x": 9, "y": [10, 11]}, types.SimpleNamespace(u=12, inner=[13, 14])
    accumulator, alias, unaliased = Accumulator(15), left, [16, 17]
    log, previous, counter, members, scratch = [0], None, itertools.count(), set(), [None]

    def advance(value):
        nonlocal c
        c = (c + value) % 101
"""
TARGETS = [
    "a", "b", "c", "left[0]", "left[1]", "right[0]", "right[1]", "table['x']", "table['y'][1]",
    "state.u", "state.inner[0]", "accumulator.total", "alias[0]", "unaliased[0]", "unaliased[1]",
]  # fmt: skip
OPERANDS = [*TARGETS, "pair[0]", "pair[1]", "i", "j", "k"]
RESULTS = [
    *OPERANDS,
    "table['y'][0]",
    "state.inner[1]",
    "sum(log)",
    "next(counter)",
    "len(members)",
]
# Each `{x}` and `{y}` becomes an expression, and each `{target}` one of TARGETS.
SUPPORTED = [
    "{target} = {x}",
    "{target} = {x}",
    "{target} += {x} % 5",
    "a, b = b, a",
    "pair = (pair[1], {x})",
    "unaliased = [unaliased[1], {x}]",
    "advance({x})",
    "accumulator.add({x})",
    "increment(right, 1, {x})",
    "repeat_add(left, {x} % 3)",
    "left.reverse()",
    "right.append({x}); right.pop(0)",
    "table.update(x={x})",
    "setattr(state, 'u', {x})",
    "temporary = [{x}, {y}]; {target} = temporary[0] - temporary[1]",
]
# In a run-time loop or branch, these may raise instead.
ALIASING = [
    "alias = right",
    "unaliased = left",
    "left, right = right, left",
    "state.inner = table['y']",
    "unaliased = right = [{x}, {y}]",
]
RESTRICTED = [
    "log.append({x})",
    "accumulator = Accumulator({x})",
    "scratch[0] = {x}; {target} = scratch[0] + 1",
    "{target} = 5 if scratch[0] is None else 6; scratch[0] = {x}",
    "{target} = next(counter)",
    "members.add(len(members))",
    "{target} = 1 if previous is None else 2; previous = {x}",
    "{target} = 3 if alias is left else 4; alias = right",
]
RANGES = [
    "range(n)",
    "range(m, n)",
    "range(n, m, -1)",
    "range(n + 4, m, -3)",
    "range(m, n + 3, 2)",
    "range(m, n, step)",
    "range(2)",
    "tc.range(3)",
]
# Each `{x}`, `{y}` and `{z}` becomes an expression.
CONDITIONS = [
    "({x} + n) % 2",
    "({x} + n) % 2",
    "{x} < {y}",
    "not ({x} + m) % 3",
    "{x} < {y} <= {z}",
    "{x} % 2 and {y} > {z}",
    "{x} > {y} or not {z} % 2 or n > m",
    "n > 1 and (advance({x}) or c % 2)",
]
EXPRESSIONS = ["({x} if {condition} else {y})", "({x} % 3 and {y})", "({x} % 3 or {y})"]


class ProgramGenerator:
    def __init__(self, seed, statements):
        self.random = random.Random(seed)
        self.statements = statements

    def generate_arithmetic(self):
        first, second = self.random.choices([*OPERANDS, "n", "m", "2", "7"], k=2)
        return self.random.choice([first, f"({first} {self.random.choice('+-*')} {second}) % 101"])

    def fill_template(self, templates, **fields):
        operands = {name: f"({self.generate_arithmetic()})" for name in "xyz"}
        return self.random.choice(templates).format(**operands, **fields)

    def generate_condition(self):
        return self.fill_template(CONDITIONS)

    def generate_expression(self):
        if self.random.random() < 0.1:
            return self.fill_template(EXPRESSIONS, condition=self.generate_condition())
        return self.generate_arithmetic()

    def generate_block(self, depth, is_in_loop=False, can_jump=False):
        count = self.random.randint(1, 3) if depth else 4
        lines = [line for _ in range(count) for line in self.generate_statement(depth, is_in_loop)]
        if can_jump and self.random.random() < 0.25:
            lines.append(self.random.choice(["break", "continue"]))
        return [f"    {line}" for line in lines]

    def generate_loop(self, depth, is_in_loop):
        name = "ijk"[depth]
        lines = [f"for {name} in {self.random.choice(RANGES)}:"]
        if self.random.random() < 0.35:
            counter = f"remaining_{name}"
            lines = [f"{counter} = {self.random.choice(['n', '2', 'm + 2'])}"]
            if self.random.random() < 0.3:
                lines += ["while True:", f"    if {counter} <= 0:", "        break"]
            else:
                condition = self.random.choice(["", f" and ({self.generate_condition()})"])
                lines.append(f"while {counter} > 0{condition}:")
            lines.append(f"    {counter} -= 1")
        lines += self.generate_block(depth + 1, is_in_loop=True)
        if self.random.random() < 0.2:
            lines += ["else:", *self.generate_block(depth + 1, is_in_loop, is_in_loop)]
        return lines

    def generate_statement(self, depth, is_in_loop):
        kind = self.random.random() + 0.22 * depth
        if kind < 0.35 and depth < 3:
            return self.generate_loop(depth, is_in_loop)
        if kind < 0.65 and depth < 3:
            lines = []
            for header in ("if {}:", "elif {}:", "else:"):
                if not lines or self.random.random() < 0.4:
                    lines.append(header.format(self.generate_condition()))
                    lines += self.generate_block(depth + 1, is_in_loop, is_in_loop)
            return lines
        if is_in_loop and self.random.random() < 0.15:
            jump = self.random.choice(["break", "continue"])
            return [f"if {self.generate_condition()}:", f"    {jump}"]
        x, y = self.generate_expression(), self.generate_expression()
        template = self.random.choice(self.statements)
        return [template.format(x=f"({x})", y=y, target=self.random.choice(TARGETS))]


def generate_module(seed, extra_statements):
    """Returns the source of a module that defines `program(n, m, step)`, which returns RESULTS."""
    statements, sample = SUPPORTED, random.Random(seed).sample
    if extra_statements:
        statements = sample(SUPPORTED, 7) + sample(extra_statements, 2)
    body = ProgramGenerator(seed, statements).generate_block(0)
    return "\n".join([PRELUDE, SETUP, *body, f"    return [{', '.join(RESULTS)}]", ""])
