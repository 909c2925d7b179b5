"""Appends ops to a program, and tracks the values in scope."""

import contextlib

from program import Block, Op, Tile, Value

BITS = {"f32": 32, "f16": 16, "bf16": 16, "i32": 32, "i16": 16, "i8": 8, "i1": 1}
E4M3, E5M2, E8M0 = "f8E4M3FN", "f8E5M2", "f8E8M0FNU"
# Storage-only types: kernels load, store and convert them, but have no arithmetic on them.
STORAGE_BITS = {E4M3: 8, E5M2: 8, E8M0: 8, "tf32": 19}
BITS |= STORAGE_BITS
LAUNCH_DEPTH, TILE_LOOP_DEPTH = 2, 3


def get_element_type(type):
    return type.element if isinstance(type, Tile) else type


def with_element(type, element):
    return type.replace(element=element) if isinstance(type, Tile) else element


def is_float(type):
    return not get_element_type(type).startswith("i")


def create_constant_op(result, literal):
    text = f"{float(literal)}" if is_float(result.type) else f"{int(literal)}"
    text = f"dense<{text}>" if isinstance(result.type, Tile) else text
    return Op(f"arith.constant {text} : {{r}}", [], [result])


def format_placeholders(first, count):
    return ", ".join(f"{{{first + i}}}" for i in range(count))


class Builder:
    def __init__(self, program):
        self.program = program
        # The blocks that are open, outermost first. An op joins its block after its regions are
        # complete, so an outer block's values are all in scope.
        self.blocks = [program.body]

    def list_values_in_scope(self):
        for block in self.blocks:
            yield from block.arguments
            for op in block.ops:
                yield from op.results

    def emit(self, text, operands, *types, regions=(), sizes=(), max_value=0):
        """Returns the result if there is one, and otherwise the list of them."""
        results = [Value(type, max_value) for type in types]
        self.blocks[-1].ops.append(Op(text, list(operands), results, list(regions), sizes))
        return results[0] if len(results) == 1 else results

    @contextlib.contextmanager
    def open_region(self, *arguments):
        self.blocks.append(Block(list(arguments)))
        yield self.blocks[-1]
        self.blocks.pop()

    @contextlib.contextmanager
    def insert_at_depth(self, depth):
        """Moves the insertion point to the enclosing block at `depth`. The host block has depth 1."""
        inner = self.blocks[depth:]
        del self.blocks[depth:]
        yield
        self.blocks += inner

    def add_argument(self, type, max_value=0):
        self.program.body.arguments.append(Value(type, max_value))
        return self.program.body.arguments[-1]

    def emit_constant(self, literal, type="i32"):
        result = Value(type, int(literal) if type == "i32" else 0)
        self.blocks[-1].ops.append(create_constant_op(result, literal))
        return result

    def emit_size(self, literal):
        return self.emit(
            "arith.constant {s0} : i32", [], "i32", sizes=(literal,), max_value=literal
        )

    def apply(self, name, *operands, max_value=0):
        if (element := get_element_type(operands[0].type)) in STORAGE_BITS:
            return self.cast(self.apply(name, *(self.cast(x, "f32") for x in operands)), element)
        return self.emit(
            f"{name} {format_placeholders(0, len(operands))} : {{r}}",
            operands,
            operands[0].type,
            max_value=max_value,
        )

    def apply_with_constant(self, name, value, literal, max_value=0):
        return self.apply(name, value, self.emit_constant(literal, value.type), max_value=max_value)

    def compare(self, predicate, left, right):
        if get_element_type(left.type) in STORAGE_BITS:
            left, right = self.cast(left, "f32"), self.cast(right, "f32")
        name = "arith.cmpf" if is_float(left.type) else "arith.cmpi"
        text = f"{name} {predicate}, {{0}}, {{1}} : {{t0}}"
        return self.emit(text, [left, right], with_element(left.type, "i1"))

    def select(self, condition, left, right):
        text = "arith.select {0}, {1}, {2} : {t0}, {r}"
        return self.emit(text, [condition, left, right], left.type, max_value=left.max_value)

    def cast(self, value, element):
        """Floats become integers through a comparison or a clamp, so none is out of range."""
        source = get_element_type(value.type)
        if source == element:
            return value
        if "f32" not in (source, element) and STORAGE_BITS.keys() & {source, element}:
            return self.cast(self.cast(value, "f32"), element)
        if is_float(source) and element == "i1":
            return self.compare("ogt", value, self.emit_constant(0, value.type))
        if is_float(source) and is_float(element) and BITS[source] == BITS[element]:
            return self.cast(self.cast(value, "f32"), element)
        widens = BITS[element] > BITS[source]
        if is_float(source) and is_float(element):
            name = "extf" if widens else "truncf"
        elif is_float(source):
            value = self.apply_with_constant("arith.minnumf", value, 96)
            value, name = self.apply_with_constant("arith.maxnumf", value, -96), "fptosi"
        elif is_float(element):
            name = "uitofp" if source == "i1" else "sitofp"
        else:
            name = "trunci" if not widens else "extui" if source == "i1" else "extsi"
        text = f"arith.{name} {{0}} : {{t0}} to {{r}}"
        return self.emit(text, [value], with_element(value.type, element))

    def reshape(self, text, value, rows, columns):
        result = value.type.replace(rows=rows, columns=columns)
        return self.emit(f"tile.{text} : {{t0}} -> {{r}}", [value], result)

    def transpose(self, value):
        return self.reshape("transpose {0}", value, value.type.columns, value.type.rows)

    def broadcast(self, value, type):
        if (value.type.rows, value.type.columns) == (type.rows, type.columns):
            return value
        return self.reshape("broadcast {0}", value, type.rows, type.columns)

    def reduce(self, value, kind, dim):
        value = self.cast(value, "f32" if is_float(value.type) else "i32")
        shape = [value.type.rows, value.type.columns]
        shape[dim] = 1
        return self.reshape(f"reduce {{0}} {kind} along {dim}", value, *shape)

    def emit_mma(self, a, b, acc, scales=(None, None)):
        operands, text = [a, b, acc], "tile.mma {0}, {1}, {2}"
        for name, scale in zip("ab", scales, strict=True):
            if scale:
                text += f" {name}_scale({{{len(operands)}}} : {{t{len(operands)}}})"
                operands.append(scale)
        return self.emit(text + " : {t0}, {t1}, {t2}", operands, acc.type)

    def load(self, view, origin, type):
        text = f"tile.load {{0}}[{format_placeholders(1, len(origin))}] : {{t0}} -> {{r}}"
        return self.emit(text, [view, *origin], type)

    def store(self, value, view, origin):
        text = f"tile.store {{0}}, {{1}}[{format_placeholders(2, len(origin))}] : {{t0}}, {{t1}}"
        self.emit(text, [value, view, *origin])

    def gather(self, view, indices, type, max_value=0):
        types = ", ".join(f"{{t{i}}}" for i in range(len(indices) + 1))
        text = f"tile.gather {{0}}[{format_placeholders(1, len(indices))}] : ({types}) -> {{r}}"
        return self.emit(text, [view, *indices], type, max_value=max_value)

    def emit_loop(self, bounds, initial_values, build):
        """`build` takes the induction variable and the carried values, and returns those to yield."""
        induction_variable = Value("i32", max(bounds[1].max_value - 1, 0))
        carried = [Value(start.type, start.max_value) for start in initial_values]
        with self.open_region(induction_variable, *carried) as body:
            body.yielded = build(induction_variable, *carried)
        text = "scf.for {a0} = {0} to {1} step {2}{carried}{results} : i32"
        self.emit(
            text, [*bounds, *initial_values], *(x.type for x in initial_values), regions=[body]
        )
        return self.blocks[-1].ops[-1].results

    def emit_while(self, bounds, initial_values, build, make_guard=None, tests_last=False):
        """Like `emit_loop`. The loop also ends if the result of `make_guard(counter)` is false.

        With `tests_last`, the body is in the region of the condition, and runs at least once.
        """
        lower, upper, step = bounds

        def create_arguments():
            counter = Value("i32", max(upper.max_value - 1, 0))
            return [counter, *(Value(start.type, start.max_value) for start in initial_values)]

        def build_iteration(counter, *carried):
            values = build(counter, *carried)
            return [self.apply("arith.addi", counter, step), *values]

        with self.open_region(*create_arguments()) as before:
            forwarded = build_iteration(*before.arguments) if tests_last else before.arguments
            condition = self.compare("slt", forwarded[0], upper)
            if make_guard:
                condition = self.apply("arith.andi", condition, make_guard(forwarded[0]))
            before.yielded = [condition, *forwarded]
        with self.open_region(*create_arguments()) as after:
            after.yielded = (
                list(after.arguments) if tests_last else build_iteration(*after.arguments)
            )
        operands = [lower, *initial_values]
        self.emit(
            "scf.while {carried}", operands, *(x.type for x in operands), regions=[before, after]
        )
        return self.blocks[-1].ops[-1].results[1:]

    def emit_branch(self, condition, *builds):
        regions = []
        for build in builds:
            with self.open_region() as block:
                block.yielded = build()
            regions.append(block)
        types = [value.type for value in regions[0].yielded]
        return self.emit("scf.if {0}{results}", [condition], *types, regions=regions)
