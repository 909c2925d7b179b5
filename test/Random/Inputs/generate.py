"""Generates a random tile-level program that is legal on a target according to the docs.

Tiles are built top-down: `make_tile(type)` chooses a builder, which recursively makes its operands.
If `dependency` is given, the tile depends on that value, which is how loops get recurrences.
"""

import random
from dataclasses import dataclass

from builder import (
    BITS,
    E4M3,
    E5M2,
    E8M0,
    LAUNCH_DEPTH,
    STORAGE_BITS,
    TILE_LOOP_DEPTH,
    Builder,
    format_placeholders,
    is_float,
)
from mmas import K_EXTENTS, Mmas
from program import Program, Shared, Tile, Value, View
from rearrangements import Rearrangements


@dataclass(frozen=True)
class Family:
    """Legal shapes from docs/targets.md, kept small because compile time grows with tile size."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    mma_shape: tuple[int, int]
    warps: tuple[int, ...]
    has_clusters: bool = False
    has_persistence: bool = True


WARPGROUP_SIZES = (8, 16, 16, 24, 32, 32, 48, 64, 64, 64, 72, 128)
WARP_SIZES = (16, 16, 32, 32, 32, 48, 64, 64, 80)
AMD = Family(WARP_SIZES, WARP_SIZES, (16, 16), (1, 2, 3, 4, 8), has_persistence=False)
FAMILIES = {
    "sm_100a": Family(
        (64, 64, 128, 128), (*WARPGROUP_SIZES, 128, 128), (64, 8), (4, 8), has_clusters=True
    ),
    "sm_90a": Family(
        (64, 64, 64, 64, 128, 192), WARPGROUP_SIZES, (64, 8), (4, 8, 12), has_clusters=True
    ),
    "sm_80": Family(WARP_SIZES, (8, 24, *WARP_SIZES), (16, 8), (1, 2, 3, 4, 8)),
    "gfx1100": AMD,
    "gfx1201": AMD,
    "gfx942": AMD,
}
FAMILIES["sm_103a"] = FAMILIES["sm_100a"]
FAMILIES["sm_89"] = FAMILIES["sm_80"]


ODD_SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 12, 20, 33)
STORED_TYPES = ("f32", "f32", "f32", "f16", "f16", "bf16", "bf16", "i32", "i16", "i8", E4M3, E5M2)
EXACT_MATH = "arith.negf math.absf math.floor math.ceil math.roundeven math.trunc"
FLOAT_BINARY = "addf addf addf subf mulf mulf maximumf minimumf maxnumf minnumf"
INTEGER_BINARY = "addi subi muli andi ori xori maxsi minsi maxui minui"
CONSTANT_RHS_OPS = "divsi divui remsi remui ceildivsi floordivsi shli shrsi shrui"
FLOAT_PREDICATES = "ogt oge olt ole oeq one ugt ule une"
INTEGER_PREDICATES = "slt sle sgt sge eq ne ult uge"


class Generator(Builder, Mmas, Rearrangements):
    def __init__(self, target, seed):
        super().__init__(Program(target, seed))
        self.random = random.Random(f"{target} {seed}")
        self.family = FAMILIES[target]
        self.warps = self.choose(self.family.warps) if self.sample_bool(0.3) else 0
        if self.sample_bool(0.2):
            self.program.flags = {
                "offset": self.choose((0, 1, 3)),
                "padding": self.choose((0, 1, 16)),
            }
        # Views that the launch only reads, those that it writes, and possible coordinates.
        self.inputs, self.outputs, self.coordinates = [], [], []
        # The number of ops and MMAs that the launch may still add.
        self.op_budget = self.mma_budget = 0
        # Most MMAs have the same format, so that they can share operand tiles.
        # kernel-run's random e4m3 scales are positive, as NVFP4's must be, only without e8m0 ones.
        self.scale_type = self.choose((E8M0, E8M0, E4M3))
        self.default_mma_format = self.sample_mma_format()

    def sample_bool(self, probability):
        return self.random.random() < probability

    def choose(self, choices):
        return self.random.choice(choices.split() if isinstance(choices, str) else choices)

    def filter_in_scope(self, values):
        scope = set(self.list_values_in_scope())
        return [value for value in values if value in scope]

    # Scalars

    def make_extent(self, max_value):
        """Returns a host-computable i32 equal to `max_value`, which may or may not be a constant."""
        with self.insert_at_depth(1):
            if self.sample_bool(0.25):
                return self.emit_constant(max_value)
            view = self.add_argument(View((max_value,), "i16"))
            return self.emit("tile.dim {0}, 0 : {t0}", [view], "i32", max_value=max_value)

    def make_small_integer(self):
        """Returns an i32 in [0, 8] that is an argument or is loaded from device memory."""
        if self.sample_bool(0.4):
            return self.add_argument("i32", max_value=8)
        indices = self.add_argument(View((self.choose((3, 200)),), "i32"))
        return self.gather(indices, [self.choose_variable()], "i32", max_value=8)

    def choose_variable(self):
        in_scope = self.filter_in_scope(self.coordinates)
        return (
            self.choose(in_scope + in_scope[-1:])
            if in_scope and self.sample_bool(0.8)
            else self.emit_constant(0)
        )

    def make_coordinate(self):
        value = self.choose_variable()
        if self.sample_bool(0.15):
            shift = self.choose((16, 32, -16, 1, -3, 4))
            value = self.apply_with_constant(
                "arith.addi", value, shift, max_value=value.max_value + shift
            )
        elif self.sample_bool(0.07):
            shift = self.apply_with_constant(
                "arith.muli", self.make_small_integer(), self.choose((1, 16))
            )
            value = self.apply("arith.addi", value, shift, max_value=value.max_value + 64)
        elif self.sample_bool(0.01):
            extreme = self.emit_constant(self.choose((2**31 - 16, -(2**31), 2**30)))
            value = self.select(self.make_condition(), value, extreme)
        return value

    def rescale(self, variable, step, new_step):
        if step == new_step:
            return variable
        count = self.apply("arith.divsi", variable, self.emit_size(step))
        max_value = variable.max_value // step * new_step
        return self.apply("arith.muli", count, self.emit_size(new_step), max_value=max_value)

    def make_condition(self):
        value = self.make_small_integer() if self.sample_bool(0.4) else self.make_coordinate()
        limit = self.emit_constant(self.choose((0, value.max_value // 2)))
        return self.compare(self.choose("sgt sle"), value, limit)

    def make_scalar(self, element):
        if element == "i1":
            return self.make_condition()
        if self.sample_bool(0.5) and element not in STORAGE_BITS:
            return self.add_argument(element)
        return self.gather(
            self.add_argument(View((200,), element)), [self.make_coordinate()], element
        )

    def make_loop_bounds(self, step):
        trip_count = self.choose(
            (0, 1, 1, 2, 2, 3, 3, 4, 5, 7) if len(self.blocks) == TILE_LOOP_DEPTH else (0, 2, 3)
        )
        if self.sample_bool(0.15):
            trip_count = self.apply_with_constant("arith.remsi", self.make_small_integer(), 4)
            upper = self.apply("arith.muli", trip_count, self.emit_size(step), max_value=3 * step)
        else:
            upper = self.make_extent(max(trip_count * step - self.choose((0, 0, 8, 3)), 0))
        lower = self.emit_constant(self.choose((16, -16, 1)) if self.sample_bool(0.12) else 0)
        return lower, upper, self.emit_size(step)

    def make_loop(self, step, initial_values, build):
        def body(variable, *carried):
            self.coordinates.append(variable)
            return build(variable, *carried)

        def body_with_carried_index(variable, carried_index, *carried):
            carried_index.max_value = variable.max_value
            return [
                self.apply("arith.addi", carried_index, self.emit_size(step)),
                *body(carried_index, *carried),
            ]

        def make_guard(counter):
            self.coordinates.append(counter)
            return self.compare("slt", self.make_small_integer(), self.emit_constant(7))

        if self.sample_bool(0.2):
            guard, tests_last = self.choose((None, make_guard)), self.sample_bool(0.3)
            bounds = self.make_loop_bounds(step)
            return self.emit_while(bounds, initial_values, body, guard, tests_last)
        if self.sample_bool(0.1):
            return self.emit_loop(
                self.make_loop_bounds(step),
                [self.emit_constant(0), *initial_values],
                body_with_carried_index,
            )[1:]
        return self.emit_loop(self.make_loop_bounds(step), initial_values, body)

    # Memory

    def sample_view_type(self, shape, element):
        """Returns a view type of approximately `shape`, which is often 16-byte aligned."""
        if self.sample_bool(0.6):
            shape = [max(size // 16 * 16, min(size, 16)) for size in shape]
        elif self.sample_bool(0.7):
            shape = [max(size - self.choose((1, 2, 5, 9)), 1) for size in shape]
        contiguous = self.choose((-1, -1, -1, len(shape) - 2, len(shape) - 2, 0))
        can_align = not self.program.flags and shape[contiguous] * BITS[element] % 128 == 0
        aligned = can_align and self.sample_bool(0.7)
        return View(tuple(shape), element, contiguous, self.sample_bool(0.2), aligned)

    def make_input(self, type, origin):
        """Returns a view that contains most of a tile of `type`, and the tile's origin in it."""
        shape = [
            max(x.max_value, 0) + n for x, n in zip(origin, (type.rows, type.columns), strict=True)
        ]
        candidates = [x for x in self.inputs if x.type.element == type.element]
        if candidates and self.sample_bool(0.15):
            return self.choose(candidates), origin
        if type.rows == 1 and self.sample_bool(0.5):
            shape, origin = shape[1:], origin[1:]
        elif self.sample_bool(0.12):
            batch = self.apply_with_constant("arith.remui", self.choose_variable(), 3)
            shape, origin = [3, *shape], [batch, *origin]
        view = self.add_argument(self.sample_view_type(shape, type.element))
        if len(shape) == 2:
            self.inputs.append(view)
        return view, origin

    def permute_view(self, view):
        old = view.type
        new = View(old.shape[::-1], old.element, 1 - old.contiguous % 2, old.static, old.aligned)
        return self.emit("tile.permute {0} [1, 0] : {t0}", [view], new)

    def read(self, type, origin=None):
        if stored := {"i1": "i8", "tf32": "f32"}.get(type.element):
            return self.cast(self.read(type.replace(element=stored), origin), type.element)
        view, origin = self.make_input(
            type, origin or [self.make_coordinate(), self.make_coordinate()]
        )
        if len(origin) == 2 and self.sample_bool(0.06):
            view, origin = self.permute_view(view), origin[::-1]
        while self.sample_bool(0.06) and not view.type.static:
            dim = self.random.randrange(len(origin))
            size = self.apply_with_constant("arith.muli", self.make_small_integer(), 9)
            aligned = view.type.aligned and dim != view.type.contiguous % len(origin)
            clamped_type = View(
                view.type.shape, type.element, view.type.contiguous, aligned=aligned
            )
            view = self.emit(
                f"tile.shrink {{0}}, {dim} to {{1}} : {{t0}}", [view, size], clamped_type
            )
        return self.load(view, origin, type)

    def get_disjoint_region(self, type):
        """Returns an origin and an array shape such that the tiles of all iterations are disjoint."""
        origin, shape = [], []
        for (variable, step), size in zip(
            self.tile_indices, (type.rows, type.columns), strict=True
        ):
            shape.append((variable.max_value // step + 1) * size)
            origin.append(self.rescale(variable, step, size))
        if self.batch:
            return [self.batch, *origin], [self.batch.max_value + 1, *shape]
        return origin, shape

    def write(self, value):
        origin, shape = self.get_disjoint_region(value.type)
        type = self.sample_view_type(shape, value.type.element)
        # A result would be undefined where a loop or a branch skips the store.
        if len(self.blocks) > TILE_LOOP_DEPTH or self.sample_bool(0.3):
            view = self.add_argument(type)
            if self.sample_bool(0.35):
                self.update(value, view, origin)
                self.outputs.append(view)
                return view, origin
            if self.sample_bool(0.5):
                value = self.combine(self.load(view, origin, value.type), value)
        else:
            with self.insert_at_depth(1):
                sizes = [] if type.static else [self.emit_constant(size) for size in type.shape]
                listed = f"({format_placeholders(0, len(sizes))})" if sizes else ""
                view = self.emit(f"tile.alloc{listed} : {{r}}", sizes, type)
                self.program.body.yielded.append(view)
        self.store(value, view, origin)
        self.outputs.append(view)
        return view, origin

    def maybe_write(self, probability, value):
        inside_tile_loop = self.filter_in_scope([self.tile_indices[0][0]])
        if inside_tile_loop and value.type.element != "i1" and self.sample_bool(probability):
            self.write(value)

    # Tiles

    def sample_size(self):
        return self.choose(ODD_SIZES if self.sample_bool(0.15) else self.family.columns)

    def can_multiply(self, rows, columns):
        m, n = self.family.mma_shape
        if self.mma_budget <= 0 or columns > 256 or rows > 256:
            return False
        if rows % m or columns % n:  # The compiler pads it.
            return self.sample_bool(0.15)
        if self.program.target.startswith("sm_10"):
            return (rows == 64 or rows % 128 == 0) and columns % (2 * self.warps or n) == 0
        groups = self.warps // 4 if m == 64 else self.warps
        return groups == 0 or any(
            groups % row_groups == 0
            and rows % (m * row_groups) == 0
            and columns % (n * groups // row_groups) == 0
            for row_groups in range(1, groups + 1)
        )

    def make_tile(self, type, dependency=None):
        if type.element == "tf32":
            return self.cast(self.make_tile(type.replace(element="f32"), dependency), "tf32")
        self.op_budget -= 1
        if not dependency and len(self.blocks) > LAUNCH_DEPTH and self.sample_bool(0.03):
            with self.insert_at_depth(self.random.randrange(LAUNCH_DEPTH, len(self.blocks))):
                return self.make_tile(type)
        can_use_mma = self.can_multiply(type.rows, type.columns)
        if can_use_mma and self.sample_bool(0.35 if self.op_budget > 0 else 0.9):
            self.mma_budget -= 1
            make = self.choose(
                (self.make_mma, self.make_mma_loop, self.make_mma_loop, self.make_chained_mma_loop)
            )
            return self.cast(make(type.replace(element="f32"), dependency), type.element)
        if self.op_budget < 0:
            return self.convert_tile(dependency, type) if dependency else self.make_leaf(type)
        builders = [
            self.make_unary,
            self.make_binary,
            self.make_binary,
            self.make_binary,
            self.make_select,
            self.make_cast,
        ]
        builders += [
            self.make_transpose,
            self.make_broadcast,
            self.make_broadcast,
            self.make_extract,
            self.reuse_tile,
        ]
        builders += [self.make_scan, self.make_generic_reduction, self.make_sorted]
        builders += [self.make_reshape, self.make_insertion, self.make_item]
        builders += [self.make_shared_round_trip] * (type.element != "i1")
        builders += [self.make_concat] * (type.columns % 2 == 0)
        builders += [self.make_dequantize] * (
            type.element in ("f16", "bf16") and type.columns % 16 == 0
        )
        builders += [self.make_reduction] * (8 if 1 in (type.rows, type.columns) else 1)
        builders += [self.make_recurrence, self.make_branch] * (
            len(self.blocks) < TILE_LOOP_DEPTH + 2
        )
        return self.choose(builders)(type, dependency)

    def make_tiles(self, types, dependency):
        user = self.random.randrange(len(types))
        return [
            self.make_tile(type, dependency if i == user else None) for i, type in enumerate(types)
        ]

    def make_leaf(self, type):
        choice = self.random.random()
        if choice < 0.6:
            return self.read(type)
        if choice < 0.75:
            return self.reuse_tile(type, None)
        if choice < 0.82 and type.element != "i1":
            indices = [self.make_indices(type) for _ in range(self.choose((1, 2)))]
            view = self.add_argument(View((40,) * len(indices), type.element))
            return self.gather(view, indices, type)
        if choice < 0.88:
            return self.emit("tile.splat {0} : {r}", [self.make_scalar(type.element)], type)
        if choice < 0.95:
            return self.cast(self.make_indices(type), type.element)
        return self.emit_constant(self.choose((0, 1)), type)

    def make_indices(self, type):
        type = type.replace(element="i32")
        iota = self.emit(f"tile.iota {self.choose((0, 1))} : {{r}}", [], type)
        start = self.apply_with_constant("arith.remsi", self.make_coordinate(), 37)
        return self.apply("arith.addi", iota, self.emit("tile.splat {0} : {r}", [start], type))

    def convert_tile(self, value, type):
        """Converts the tile `value`, of any shape and element type, to `type`."""
        if type.rows == value.type.columns != value.type.rows and self.sample_bool(0.7):
            value = self.transpose(value)
        for dim, size in enumerate((type.rows, type.columns)):
            shape = [value.type.rows, value.type.columns]
            if shape[dim] > size and (size > 1 or self.sample_bool(0.2)):
                origin = [0, 0]
                origin[dim] = self.choose((0, shape[dim] - size, (shape[dim] - size) // 2))
                shape[dim] = size
                value = self.reshape(f"extract {{0}} {origin}", value, *shape)
            elif shape[dim] not in (1, size):
                value = self.reduce(value, self.choose("add max min max_number"), dim)
        if self.sample_bool(0.5):
            value = self.cast(value, type.element)
        return self.cast(self.broadcast(value, type), type.element)

    def reuse_tile(self, type, dependency):
        tiles = [value for value in self.list_values_in_scope() if isinstance(value.type, Tile)]
        same_shape = [
            x for x in tiles if x.type.replace(element=type.element) in (type, type.transposed())
        ]
        if dependency or not tiles:
            return self.make_tile(type, dependency)
        return self.convert_tile(
            self.choose(same_shape if same_shape and self.sample_bool(0.8) else tiles), type
        )

    def make_unary(self, type, dependency):
        value = self.make_tile(type, dependency)
        if not is_float(type):
            if type.element == "i1":
                return self.apply_with_constant("arith.xori", value, 1)
            name = f"arith.{self.choose(CONSTANT_RHS_OPS)}"
            return self.apply_with_constant(name, value, self.choose((1, 2, 3, 7)))
        if self.sample_bool(0.5):
            return self.apply(
                self.choose(f"{EXACT_MATH} math.tanh math.erf math.sin math.cos"), value
            )
        value = self.apply("math.absf", value)
        if self.sample_bool(0.5):
            value = self.apply("arith.negf", value)
            return self.apply(f"math.{self.choose('exp exp2 expm1')}", value)
        value = self.apply_with_constant("arith.addf", value, 1)
        return self.apply(f"math.{self.choose('log log2 log1p sqrt rsqrt')}", value)

    def combine(self, left, right):
        names = FLOAT_BINARY if is_float(left.type) else INTEGER_BINARY
        return self.apply(f"arith.{self.choose(names)}", left, right)

    def make_binary(self, type, dependency):
        left, right = self.make_tiles([type, type], dependency)
        if is_float(type) and self.sample_bool(0.1):
            right = self.apply_with_constant("arith.addf", self.apply("math.absf", right), 1)
            if self.sample_bool(0.3):
                return self.apply("math.powf", right, self.apply("math.tanh", left))
            return self.apply("arith.divf", left, right)
        return self.combine(left, right)

    def make_select(self, type, dependency):
        left, right = self.make_tiles([type, type], dependency)
        if self.sample_bool(0.15):
            mask = self.make_condition()
        elif self.sample_bool(0.5):
            mask = self.compare(
                self.choose("slt sge"), self.make_indices(type), self.make_indices(type)
            )
        elif self.sample_bool(0.5):
            mask = self.make_tile(type.replace(element="i1"))
        else:
            predicates = FLOAT_PREDICATES if is_float(type) else INTEGER_PREDICATES
            mask = self.compare(self.choose(predicates), left, right)
        return self.select(mask, left, right)

    def make_cast(self, type, dependency):
        return self.cast(
            self.make_tile(type.replace(element=self.choose(STORED_TYPES)), dependency),
            type.element,
        )

    def make_transpose(self, type, dependency):
        return self.transpose(self.make_tile(type.transposed(), dependency))

    def make_broadcast(self, type, dependency):
        source = self.choose(
            (type.replace(rows=1), type.replace(columns=1), type.replace(columns=1))
        )
        if type.rows % 2 == type.columns % 4 == 0 and self.sample_bool(0.15):
            source = type.replace(
                rows=type.rows // self.choose((1, 2)), columns=self.choose((2, 4))
            )
        full_tile, source = self.make_tiles([type, source], dependency)
        return self.combine(full_tile, self.broadcast(source, type))

    def make_concat(self, type, dependency):
        halves = self.make_tiles([type.replace(columns=type.columns // 2)] * 2, dependency)
        return self.emit("tile.concat {0}, {1} : {t0} -> {r}", halves, type)

    def make_dequantize(self, type, dependency):
        element = self.choose((E4M3, E5M2, "i8"))
        values = self.make_tile(
            Tile(type.rows, type.columns // (1 + (element == "i8")), element), dependency
        )
        if type.element == "f16" or self.sample_bool(0.3):
            return self.emit("tile.dequantize {0} : {t0} -> {r}", [values], type)
        scales = self.read(Tile(type.rows, type.columns // 16, self.scale_type))
        return self.emit(
            "tile.dequantize {0} scales({1} : {t1}) : {t0} -> {r}", [values, scales], type
        )

    def make_extract(self, type, dependency):
        rows, columns = max(type.rows, self.sample_size()), max(type.columns, self.sample_size())
        return self.convert_tile(
            self.make_tile(Tile(rows, columns, type.element), dependency), type
        )

    def make_reduction(self, type, dependency):
        dim = 0 if type.rows == 1 else 1 if type.columns == 1 else self.choose((0, 1))
        source = type.replace(
            **[{"rows": self.choose(self.family.rows)}, {"columns": self.sample_size()}][dim]
        )
        return self.convert_tile(
            self.reduce(self.make_tile(source, dependency), self.choose("add max min"), dim), type
        )

    def make_shared_round_trip(self, type, dependency):
        buffer_type = type.replace(rows=2 * type.rows) if self.sample_bool(0.3) else type
        with self.insert_at_depth(self.choose((LAUNCH_DEPTH, len(self.blocks)))):
            buffer = self.emit("tile.alloc : {r}", [], Shared(buffer_type, self.choose((0, 1, 1))))
        origin = [
            self.emit_constant(0) if buffer_type == type else self.emit_size(type.rows),
            self.emit_constant(0),
        ]
        self.store(self.make_tile(type, dependency), buffer, origin)
        return self.load(buffer, origin, type)

    def make_branch(self, type, dependency):
        return self.emit_branch(
            self.make_condition(),
            lambda: [self.make_tile(type, dependency)],
            lambda: [self.make_tile(type, dependency)],
        )

    def make_recurrence(self, type, dependency):
        types = [type, *[self.choose((type, type.replace(columns=1)))] * self.sample_bool(0.4)]

        def build_body(_, *carried):
            values = [self.make_tile(x.type, self.choose(carried)) for x in carried]
            self.maybe_write(0.2, self.choose([*values, *carried]))
            if types[0] == types[-1] and self.sample_bool(0.3):
                values[-1] = self.choose((carried[0], values[0]))
            return values

        results = self.make_loop(
            self.choose(K_EXTENTS), self.make_tiles(types, dependency), build_body
        )
        return (
            self.combine(results[0], self.convert_tile(results[-1], type))
            if types[1:]
            else results[0]
        )

    # The function

    def make_statement(self, type):
        if self.sample_bool(0.08):
            self.emit_branch(self.make_condition(), lambda: self.make_statement(type))
        elif self.sample_bool(0.08) and len(self.blocks) == TILE_LOOP_DEPTH:
            self.make_loop(self.choose(K_EXTENTS), [], lambda _: self.make_statement(type))
        else:
            view, origin = self.write(self.make_tile(type))
            if self.sample_bool(0.08):
                self.write(self.make_transpose(type.transposed(), self.load(view, origin, type)))
        return []

    def choose_schedule(self):
        schedule = self.program.schedule
        if self.warps:
            schedule["warps"] = self.warps
        if self.sample_bool(0.3):
            schedule["stages"] = self.choose((1, 2, 3, 4, 5))
        if self.sample_bool(0.35) and self.family.has_clusters:
            schedule["cluster"] = self.choose((2, 2, 2, 3, 4))
        if self.program.target.startswith("sm_10"):
            schedule |= {
                key: "false" for key in ("pair", "launch_control") if self.sample_bool(0.2)
            }
        if self.sample_bool(0.15):
            schedule["group"] = self.choose((1, 2, 3, 8))
        if self.sample_bool(0.25) and self.family.has_persistence:
            schedule["persistent"] = self.choose("true false")

    def choose_steps(self):
        rows, columns = self.choose(self.family.rows), self.choose(self.family.columns)
        if self.mma_budget == 0 and self.sample_bool(0.5):
            return self.sample_size(), self.sample_size()
        if self.family.has_clusters and self.sample_bool(0.05):
            return self.choose(((256, 32), (128, 176), (64, 256)))
        return rows, rows if self.sample_bool(0.25) and rows < 128 else columns

    def make_tile_loop(self):
        steps = self.choose_steps()
        counts = self.choose(((1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (3, 2), (5, 1), (5, 2)))
        bounds = [
            self.make_extent(max(count * step - self.choose((0, 0, 3, 8)), 1))
            for count, step in zip(counts, steps, strict=True)
        ]
        self.coordinates = [Value("i32", bound.max_value - 1) for bound in bounds]
        self.tile_indices = list(zip(self.coordinates, steps, strict=True))
        self.batch = Value("i32", 1) if self.sample_bool(0.1) else None
        text = "tile.for_tiles ({a0}, {a1}) to ({0}, {1}) step [{s0}, {s1}]"
        if self.batch:
            bounds.insert(0, self.make_extent(2))
            text = "tile.for_tiles ({a0}, {a1}, {a2}) to ({0}, {1}, {2}) step [1, {s0}, {s1}]"
        with self.open_region(*filter(None, [self.batch]), *self.coordinates) as tiles:
            self.make_statement(Tile(*steps, self.choose(STORED_TYPES)))
            while self.sample_bool(0.3):
                self.op_budget = max(self.op_budget, 2)
                shape = self.choose((steps, steps[::-1], (steps[0], 1), (1, steps[1])))
                type = Tile(*shape, self.choose(STORED_TYPES))
                self.write(self.combine(self.reuse_tile(type, None), self.make_tile(type)))
        self.emit(text, bounds, regions=[tiles], sizes=steps)

    def make_launch(self):
        self.op_budget = self.choose((2, 4, 6, 8, 12))
        self.mma_budget = self.choose((0, 1, 1, 2, 2, 3, 4))
        schedule, blocks = self.program.schedule, []
        if self.sample_bool(0.1) and schedule.get("persistent") != "true":
            blocks = [self.make_extent(self.choose((1, 2, 3)) * schedule.get("cluster", 1))]
        with self.open_region() as body:
            self.make_tile_loop()
        self.emit(f"tile.launch{' blocks {0}' * len(blocks)}{{schedule}}", blocks, regions=[body])
        self.inputs += [view for view in self.outputs if len(view.type.shape) == 2] * 3
        self.outputs = []

    def generate_program(self):
        self.choose_schedule()
        for _ in range(1 + self.sample_bool(0.08)):
            self.make_launch()
        if self.sample_bool(0.2):
            self.program.flags["options"] = "scheduler=stream_k"
        return self.program


def generate(target, seed):
    return Generator(target, seed).generate_program()
