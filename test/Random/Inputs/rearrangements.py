"""The part of the generator that makes scans, sorts, reshapes, scatters and atomics."""

from builder import BITS, STORAGE_BITS, format_placeholders, is_float
from program import Tile

COMMUTATIVE_OPS = {False: "addi muli xori maxsi minui", True: "addf maximumf minimumf"}
ATOMIC_KINDS = {
    "i32": "add min max umin umax and or xor exchange",
    "f32": "add add min max exchange",
    "f16": "add",
    "bf16": "add",
}


def format_combiner(element, lines, results, count):
    """Returns the text of a region whose arguments are %l0, ... and %r0, ..."""
    arguments = ", ".join(f"%{side}{i}: {element}" for side in "lr" for i in range(count))
    body = [f"{line} : {element}" for line in lines]
    return f" {{{{ ^bb0({arguments}): {' '.join(body)} tile.yield {results} : {', '.join([element] * count)} }}}}"


def format_types(first, count):
    return ", ".join(f"{{t{first + i}}}" for i in range(count))


class Rearrangements:
    def choose_divisor(self, size):
        return self.choose([n for n in range(1, size + 1) if size % n == 0])

    def make_combined(self, name, value, result_type, attributes):
        """Emits the op `name` on `value`, with a commutative combiner or an affine recurrence."""
        element = value.type.element
        if element == "i32" and self.sample_bool(0.4):
            sources = [self.apply_with_constant("arith.ori", value, 1), value]
            lines = [
                "%p = arith.muli %l0, %r0",
                "%q = arith.muli %l1, %r0",
                "%s = arith.addi %q, %r1",
            ]
            combiner = format_combiner(element, lines, "%p, %s", 2)
        else:
            sources, operation = [value], self.choose(COMMUTATIVE_OPS[is_float(element)])
            combiner = format_combiner(element, [f"%s = arith.{operation} %l0, %r0"], "%s", 1)
            attributes += " commutative" * (name != "scan" and self.sample_bool(0.6))
        count = len(sources)
        text = (
            f"tile.{name} {format_placeholders(0, count)} {attributes} : ({format_types(0, count)})"
        )
        self.emit(
            f"{text} -> ({', '.join(['{r}'] * count)}){combiner}", sources, *[result_type] * count
        )
        return self.blocks[-1].ops[-1].results[-1]

    def make_widened(self, type, dependency):
        return self.cast(self.make_tile(type, dependency), "f32" if is_float(type) else "i32")

    def make_scan(self, type, dependency):
        value, dim = self.make_widened(type, dependency), self.choose((0, 1))
        attributes = f"along {dim}"
        if self.sample_bool(0.3):
            attributes += f" segment {self.choose_divisor((type.rows, type.columns)[dim])}"
        attributes += "".join(flag for flag in (" reverse", " exclusive") if self.sample_bool(0.3))
        return self.cast(self.make_combined("scan", value, value.type, attributes), type.element)

    def make_generic_reduction(self, type, dependency):
        value, dim = self.make_widened(type, dependency), self.choose((0, 1))
        shape = [type.rows, type.columns]
        shape[dim] = self.choose((1, self.choose_divisor(shape[dim])))
        total = self.make_combined(
            "generic_reduce", value, Tile(*shape, value.type.element), f"along {dim}"
        )
        return self.cast(self.broadcast(total, type), type.element)

    def make_sorted(self, type, dependency):
        value, dim = self.make_tile(type, dependency), self.choose((0, 1))
        size = (type.rows, type.columns)[dim]
        if size & size - 1 == 0 and (type.rows * type.columns > 1024 or self.sample_bool(0.3)):
            text = f"tile.butterfly {{0}} along {dim} xor {self.random.randrange(size)} : {{r}}"
            return self.emit(text, [value], type)
        if type.rows * type.columns > 1024 or type.element in (*STORAGE_BITS, "i1"):
            return value
        text = f"tile.sort {{0}} along {dim}{' descending' * self.sample_bool(0.5)} : {{t0}}"
        results = self.emit(text, [value], type, type.replace(element="i32"))
        return self.cast(self.choose(results), type.element)

    def make_reshape(self, type, dependency):
        count = type.rows * type.columns
        # The source's own sources grow with its longer size.
        limit = max(type.rows, type.columns, 128)
        rows = self.choose(
            [n for n in range(1, limit + 1) if count % n == 0 and count <= n * limit]
        )
        source = self.make_tile(type.replace(rows=rows, columns=count // rows), dependency)
        return self.reshape("reshape {0}", source, type.rows, type.columns)

    def make_insertion(self, type, dependency):
        shape = [
            self.choose((n, n, self.choose_divisor(n), min(n, 3)))
            for n in (type.rows, type.columns)
        ]
        origin = [
            self.choose((0, n - size))
            for n, size in zip((type.rows, type.columns), shape, strict=True)
        ]
        tiles = self.make_tiles([Tile(*shape, type.element), type], dependency)
        return self.emit(f"tile.insert {{0}} into {{1}} {origin} : {{t0}} into {{r}}", tiles, type)

    def make_item(self, type, dependency):
        source = self.make_tile(type.replace(rows=1, columns=1), dependency)
        scalar = self.emit("tile.item {0} : {t0}", [source], type.element)
        splat = self.emit("tile.splat {0} : {r}", [scalar], type)
        return self.combine(self.make_tile(type), splat)

    def list_indices(self, type, origin):
        """Returns tiles of the coordinates of a tile at `origin`, perhaps with its rows reversed."""
        type = type.replace(element="i32")
        rows, columns = (self.emit(f"tile.iota {dim} : {{r}}", [], type) for dim in (0, 1))
        if self.sample_bool(0.5):
            rows = self.apply("arith.subi", self.emit_constant(type.rows - 1, type), rows)
        starts = [self.emit("tile.splat {0} : {r}", [start], type) for start in origin[-2:]]
        pairs = zip((rows, columns), starts, strict=True)
        return [*origin[:-2], *(self.apply("arith.addi", *pair) for pair in pairs)]

    def update(self, value, view, origin):
        """Writes `value` to an initialized `view` by a scatter or an atomic."""
        kinds = ATOMIC_KINDS.get(value.type.element)
        is_indexed = not kinds or self.sample_bool(0.5)
        coordinates = self.list_indices(value.type, origin) if is_indexed else origin
        operands = [value, view, *coordinates]
        location = f"{{0}}, {{1}}[{format_placeholders(2, len(origin))}]"
        types = format_types(0, len(operands) if is_indexed else 2)
        if not kinds or (is_indexed and self.sample_bool(0.4)):
            self.emit(f"tile.scatter {location} : {types}", operands)
            return
        order = self.choose(("", "", "", " order release", " order acq_rel"))
        text = f"tile.atomic{'_at' * is_indexed} {self.choose(kinds)} {location}{order} : {types}"
        previous = self.emit(text, operands, value.type)
        if BITS[value.type.element] == 32:
            self.maybe_write(0.4, previous)
