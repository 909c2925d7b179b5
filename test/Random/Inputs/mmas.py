"""The part of the generator that makes MMAs, their operands and their loops."""

from dataclasses import dataclass

from builder import BITS, E4M3, E5M2, E8M0, LAUNCH_DEPTH, TILE_LOOP_DEPTH
from program import Softmax, Tile, View


@dataclass(frozen=True)
class OperandFormat:
    """The element and scale types of an MMA operand. Each scale covers `block` elements along K."""

    element: str
    scale: str = ""
    block: int = 0


@dataclass(frozen=True)
class MmaFormat:
    a: OperandFormat
    b: OperandFormat
    k_extent: int
    accumulator_type: str = "f32"

    def get_stored_k_extent(self, operand_format):
        is_packed_fp4 = operand_format.element == "i8" and self.accumulator_type == "f32"
        return self.k_extent // 2 if is_packed_fp4 else self.k_extent


K_EXTENTS = (16, 16, 32, 32, 48, 64, 64)


class Mmas:
    def choose_mma_format(self, type):
        mma_format = self.default_mma_format if self.sample_bool(0.7) else self.sample_mma_format()
        # Integer wgmma and tcgen05 require N to be a multiple of 16.
        while (
            mma_format.accumulator_type == "i32"
            and self.family.has_clusters
            and type.columns % (4 * self.warps or 16)
        ):
            mma_format = self.sample_mma_format()
        return mma_format

    def sample_mma_format(self):
        f16_format, k_extent = (
            OperandFormat(self.choose("f16 bf16")),
            self.choose((32, 64, 64, 128, 128)),
        )
        if self.sample_bool(0.5):
            return MmaFormat(f16_format, f16_format, self.choose(K_EXTENTS))
        if self.sample_bool(0.12) and not self.program.target.startswith("gfx1"):
            return MmaFormat(OperandFormat("tf32"), OperandFormat("tf32"), self.choose((8, 16, 32)))
        if self.sample_bool(0.14):
            return MmaFormat(OperandFormat("i8"), OperandFormat("i8"), k_extent, "i32")
        scale, block = self.scale_type, 16 if self.scale_type == E4M3 else 32

        def sample_low_precision(element):
            if self.sample_bool(0.15):
                return OperandFormat(element, "f32", self.choose((k_extent, 32)))
            if element == "i8" or (scale == E8M0 and self.sample_bool(0.5)):
                return OperandFormat(
                    element, scale, self.choose((block, block, block, 16, k_extent))
                )
            return OperandFormat(element)

        a, b = (sample_low_precision(self.choose((E4M3, E4M3, E5M2, "i8", "i8"))) for _ in "ab")
        return MmaFormat(
            *self.choose(((a, a), (a, a), (a, b), (a, b), (f16_format, b), (a, f16_format))),
            k_extent,
        )

    def make_scales(self, operand_format, mn_extent, k_extent, origin):
        type = Tile(mn_extent, k_extent // operand_format.block, operand_format.scale)
        if (
            type.element != "f32"
            and mn_extent % 128 == type.columns % 4 == 0
            and self.sample_bool(0.6)
        ):
            atoms = self.add_argument(View((3, 5, 512), type.element, static=True))
            indices = [
                self.apply_with_constant("arith.remui", self.choose_variable(), 4) for _ in "ij"
            ]
            text = "tile.load_scales {0}[{1}, {2}, {3}] : {t0} -> {r}"
            return self.emit(text, [atoms, *indices, self.emit_constant(0)], type)
        if self.sample_bool(0.2):
            type = type.replace(rows=self.choose((1, mn_extent // 8 if mn_extent % 8 == 0 else 1)))
        if type.element == "f32" and self.sample_bool(0.2):
            return self.make_tile(type)
        return self.read(type, origin)

    def make_operand(self, type, origin, dependency=None, k_dim=1):
        """Returns an A or B operand, which is usually a load in either major order."""
        if dependency or self.sample_bool(0.2):
            return self.make_tile(type, dependency)
        for value in self.list_values_in_scope():
            if value.type in (type, type.transposed()) and self.sample_bool(0.3):
                return value if value.type == type else self.transpose(value)
        if self.sample_bool(0.12) and len(self.blocks) > LAUNCH_DEPTH:
            with self.insert_at_depth(len(self.blocks) - 1):
                return self.make_operand(type, None)
        read = self.gather_rows if self.sample_bool(0.12) else self.read
        # Most low-precision instructions require K-major operands.
        if self.sample_bool(0.7 if k_dim == 0 and BITS[type.element] != 16 else 0.25):
            return self.transpose(read(type.transposed(), origin and origin[::-1]))
        return read(type, origin)

    def gather_rows(self, type, origin):
        """Like `read`, but shifts each row by an index from memory. Some rows are out of bounds."""
        if type.element == "tf32":
            return self.cast(self.gather_rows(type.replace(element="f32"), origin), "tf32")
        view, origin = self.make_input(
            type, origin or [self.make_coordinate(), self.make_coordinate()]
        )
        index_type = type.replace(element="i32")
        indices = [self.emit("tile.splat {0} : {r}", [x], index_type) for x in origin]
        for dim in range(2)[-len(indices) :]:
            iota = self.emit(f"tile.iota {dim} : {{r}}", [], index_type)
            indices[dim - 2] = self.apply("arith.addi", indices[dim - 2], iota)
        if len(indices) > 1:
            shifts = self.read(Tile(1, type.rows, "i32"), [self.emit_constant(0), origin[-2]])
            shifts = self.apply_with_constant("arith.subi", self.transpose(shifts), 4)
            indices[-2] = self.apply("arith.addi", indices[-2], self.broadcast(shifts, index_type))
        return self.gather(view, indices, type)

    def multiply(self, acc, mma_format, k_index=None, dependency=(None, None)):
        """Accumulates into `acc`. With `k_index`, loads the operands of that matmul iteration."""
        operands, scales = [], []
        for dim, operand_format in enumerate((mma_format.a, mma_format.b)):
            mn_extent = acc.type.columns if dim else acc.type.rows
            mn_index = (
                self.filter_in_scope([self.tile_indices[dim][0]]) or [self.emit_constant(0)]
            )[0]
            k_extent = mma_format.get_stored_k_extent(operand_format)
            type = Tile(mn_extent, k_extent, operand_format.element)
            origin = k_index and [mn_index, self.rescale(k_index, mma_format.k_extent, k_extent)]
            if dim:
                type, origin = type.transposed(), origin and origin[::-1]
            operands.append(self.make_operand(type, origin, dependency[dim], k_dim=1 - dim))
            count = operand_format.scale and mma_format.k_extent // operand_format.block
            origin = (
                k_index and count and [mn_index, self.rescale(k_index, mma_format.k_extent, count)]
            )
            scales.append(
                count and self.make_scales(operand_format, mn_extent, mma_format.k_extent, origin)
            )
        return self.emit_mma(*operands, acc, scales)

    def make_accumulator(self, type, dependency):
        return (
            self.make_tile(type, dependency)
            if dependency or self.sample_bool(0.25)
            else self.emit_constant(0, type)
        )

    def make_mma(self, type, dependency):
        mma_format = self.choose_mma_format(type)
        users = [None, None, None]
        users[self.choose((0, 0, 1, 2))] = dependency
        acc = self.make_accumulator(type.replace(element=mma_format.accumulator_type), users[2])
        return self.multiply(acc, mma_format, dependency=users)

    def make_mma_loop(self, type, dependency):
        mma_format = self.choose_mma_format(type)

        def update(k_index, acc):
            first = acc
            if self.sample_bool(0.2):
                acc = self.make_broadcast(acc.type, acc)
            if self.sample_bool(0.1):
                skipped = acc
                return self.emit_branch(
                    self.make_condition(),
                    lambda: [self.multiply(skipped, mma_format, k_index)],
                    lambda: [skipped],
                )
            if self.sample_bool(0.07) and len(self.blocks) < TILE_LOOP_DEPTH + 2:
                return self.make_loop(mma_format.k_extent, [acc], build_body)[0]
            for _ in range(self.choose((1, 1, 1, 1, 1, 2))):
                acc = self.multiply(acc, mma_format, k_index)
            self.maybe_write(0.1, self.choose((first, acc)))
            return self.make_binary(acc.type, acc) if self.sample_bool(0.1) else acc

        def build_body(k_index, *accumulators):
            return [update(k_index, acc) for acc in accumulators]

        start = self.make_accumulator(type.replace(element=mma_format.accumulator_type), dependency)
        accumulators = self.make_loop(
            mma_format.k_extent, [start] * self.choose((1, 1, 1, 2)), build_body
        )
        return self.combine(*accumulators) if accumulators[1:] else accumulators[0]

    def make_chained_mma_loop(self, type, dependency):
        """As in attention, each iteration's first MMA gives the A operand of a second MMA."""
        mma_format = self.choose_mma_format(type)
        a, b, keys = mma_format.a.element, mma_format.b.element, mma_format.k_extent
        if "i8" in (a, b) or not self.can_multiply(type.rows, keys):
            return self.make_mma_loop(type, dependency)
        self.mma_budget -= 1
        k_extent, scores_type = self.choose(K_EXTENTS), Tile(type.rows, keys, "f32")
        queries = self.make_operand(Tile(type.rows, k_extent, "f16"), None, dependency)
        initial_values = [self.make_accumulator(type, None)]
        if self.sample_bool(0.5):
            initial_values.append(self.emit("tile.softmax_start : {r}", [], Softmax(type.rows)))

        def build_body(k_index, acc, *state):
            zero = self.emit_constant(0)
            key_tile = self.make_operand(Tile(k_extent, keys, "f16"), [zero, k_index])
            scores = self.emit_mma(queries, key_tile, self.make_accumulator(scores_type, None))
            if self.sample_bool(0.5):
                scores = self.make_tile(scores_type, scores)
            if state:
                lazy = " lazy" * (a in ("f16", "bf16") and self.sample_bool(0.5))
                scores, *state, correction = self.emit(
                    "tile.softmax_step {0}, {1}" + lazy + " : {t0}, {t1}",
                    [scores, *state],
                    *(scores_type, state[0].type, type.replace(columns=1)),
                )
                text = "tile.softmax_rescale {0}, {1} : {t0}, {t1}"
                acc = self.emit(text, [acc, correction], type)
            elif self.sample_bool(0.5):
                acc = self.make_broadcast(type, acc)
            values = self.make_operand(Tile(keys, type.columns, b), [k_index, zero])
            self.maybe_write(0.1, self.choose((scores, acc)))
            probabilities = self.cast(scores, a)
            if self.sample_bool(0.15):
                update = self.choose((self.make_binary, self.make_mma, self.make_select))
                acc = self.cast(update(type, acc), "f32")
            return [self.emit_mma(probabilities, values, acc), *state]

        results = self.make_loop(keys, initial_values, build_body)
        if len(results) == 1:
            return results[0]
        text = "tile.softmax_finish {0}, {1} : {t0}, {t1}"
        return self.emit(text, results, type, type.replace(columns=1))[0]
