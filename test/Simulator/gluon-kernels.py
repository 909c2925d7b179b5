# REQUIRES: full
# RUN: env PYTHONPATH=%build/triton:%build/python:%S/Inputs TRITON_HOME=%t %host-python %s
"""Each feature of tcgen05, as Gluon compiles it, gives exact results and no report."""

import re
from dataclasses import dataclass

import numpy as np
from exact_data import make_operand, make_scales
from gluon_matmul import matmul
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.blackwell import (
    TensorMemoryLayout,
    TensorMemoryScalesLayout,
)
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import tilecore as tc

E4M3, E5M2, FP4 = "fp8e4nv", "fp8e5", "u8"
FORMATS = {E4M3: "e4m3", E5M2: "e5m2", FP4: "e2m1"}
BITS = {"fp32": 32, "fp16": 16, "bf16": 16}
# The type of the scales, and how many values share one.
MX, NV = ("u8", 32), (E4M3, 16)
# For each bit of a block's rank, the offset of the block's tile in the result.
TWO, FOUR_DOWN, TWO_BY_TWO = [[1, 0]], [[1, 0], [2, 0]], [[1, 0], [0, 1]]
STEPS = 3


def create_descriptor(array, block_shape, layout):
    return TensorDescriptor.from_tensor(tc.triton.wrap_array(array), list(block_shape), layout)


@dataclass
class Case:
    """`code` is a regular expression that the PTX must match."""

    code: str
    a: str
    b: str
    scales: tuple | None = None
    tile: tuple = (128, 128)
    cluster: list | tuple = ()
    pairs: bool = False
    multicast: bool = False
    uses_launch_control: bool = False
    a_in_tmem: bool = False
    n_major: bool = False
    move_shape: str = "32x32b"

    def describe_operand(self, type, tile_rows, rows, cluster, transposes=False):
        """Mixed with fp8, fp4 is padded to a byte."""
        is_padded = type == FP4 and self.a != self.b
        bits = BITS.get(type, 8)
        block = tile_rows, (64 if is_padded else 1024 // bits)
        stored, values = make_operand(type, rows, STEPS * block[1] * (2 if type == FP4 else 1))
        if transposes:
            stored, block, cluster = stored.T.copy(), block[::-1], [bit[::-1] for bit in cluster]
        layout = gl.NVMMASharedLayout(128, bits, fp4_padded=is_padded, cga_layout=cluster)
        return create_descriptor(stored, block, layout), values

    def describe_scales(self, tile_rows, values, cluster):
        stored, factors = make_scales(*self.scales, *values.shape)
        values *= factors
        block = 1, tile_rows // 128, stored.shape[2] // STEPS, 2, 256
        cluster = [[0, rows, 0, 0, 0] for rows, _ in cluster]
        layout = gl.NVMMASharedLayout(0, 8, rank=5, cga_layout=cluster)
        return create_descriptor(
            stored.view(np.uint8) if self.scales == MX else stored, block, layout
        )

    def check(self):
        m, n = self.tile
        tiles = (3, 2) if self.uses_launch_control else (1, 2)
        down = [[rows, 0] for rows, _ in self.cluster]
        across = [[columns, 0] for _, columns in self.cluster]
        # Each block of a pair holds half of the pair's B.
        halves = [[1, 0]] + [[2 * rows, 0] for rows, _ in across[1:]]
        a, left = self.describe_operand(self.a, m, m * tiles[0], down)
        b, right = self.describe_operand(
            self.b, n, n * tiles[1], halves if self.pairs else across, self.n_major
        )
        c = np.empty((len(left), len(right)), np.int32 if self.a == "i8" else np.float32)
        arguments = {"a": a, "b": b, "c": c, "columns": len(right), "steps": STEPS}
        part = [size >> sum(bit[i] > 0 for bit in self.cluster) for i, size in enumerate(self.tile)]
        shared = {"cga_layout": list(self.cluster), "two_ctas": self.pairs}
        constants = {
            "ACC_TYPE": gl.int32 if self.a == "i8" else gl.float32,
            "ACC_LAYOUT": TensorMemoryLayout(tuple(part), 1, **shared),
            "A_LAYOUT": TensorMemoryLayout((part[0], a.block_shape[1]), 1)
            if self.a_in_tmem
            else None,
            "A_FORMAT": FORMATS.get(self.a),
            "B_FORMAT": FORMATS.get(self.b),
            "A_SCALES_LAYOUT": TensorMemoryScalesLayout(cga_layout=down),
            "B_SCALES_LAYOUT": TensorMemoryScalesLayout(cga_layout=across),
            "MOVE_SHAPE": self.move_shape,
            "N_MAJOR": self.n_major,
            "MULTICAST": self.multicast,
            "USES_LAUNCH_CONTROL": self.uses_launch_control,
        }
        if self.scales:
            arguments["a_scales"] = self.describe_scales(m, left, down)
            arguments["b_scales"] = self.describe_scales(n, right, across)
        else:
            constants |= dict.fromkeys(["a_scales", "b_scales"])
        options = {"target": "sm_100a", "num_ctas": 1 << len(self.cluster)}
        for seed in range(3):
            c[:] = -(2**30)
            with tc.simulator(seed=seed):
                run = tc.triton.run(
                    matmul, (tiles[0] * tiles[1],), **arguments, **constants, **options
                )
            np.testing.assert_array_equal(c, left @ right.T)
            has_cancelled = "cancelled clusters: 0" not in run.statistics
            # With seed 2, each request to cancel a cluster can fail at random.
            assert has_cancelled == self.uses_launch_control or seed == 2
        assert re.search(self.code, run.kernel.asm["ptx"])


PAIR = {"tile": (256, 128), "cluster": TWO, "pairs": True}
WIDE_PAIR = PAIR | {"tile": (256, 256), "multicast": True}
PAIRS_DOWN = {"tile": (512, 128), "cluster": FOUR_DOWN, "pairs": True, "multicast": True}
PAIRS_ACROSS = WIDE_PAIR | {"cluster": TWO_BY_TWO}
FROM_TMEM = r"\[[^]]*\], \[[^]]*\], %"
PAIR_MULTICAST = r"cp.async.bulk.tensor\S*cta_group::2\S*multicast"
CASES = {
    "fp8": Case("kind::f8f6f4", E4M3, E5M2),
    "i8": Case("kind::i8", "i8", "i8"),
    "tf32": Case("kind::tf32", "fp32", "fp32"),
    "f16-tmem": Case("kind::f16 " + FROM_TMEM, "fp16", "fp16", a_in_tmem=True),
    "fp8-tmem": Case("kind::f8f6f4 " + FROM_TMEM, E5M2, E4M3, a_in_tmem=True),
    "fp8-tmem-m64": Case("kind::f8f6f4 " + FROM_TMEM, E4M3, E4M3, tile=(64, 128), a_in_tmem=True),
    **{
        shape: Case(
            rf"(?s)st\S*{shape}.*ld\S*{shape}",
            "bf16",
            "bf16",
            tile=(m, 128),
            a_in_tmem=True,
            move_shape=shape,
        )
        for shape, m in [("16x128b", 64), ("16x256b", 128)]
    },
    "fp8-n-major": Case("kind::f8f6f4", E4M3, E5M2, n_major=True),
    "mxfp8": Case("kind::mxf8f6f4", E5M2, E4M3, MX, tile=(128, 256)),
    "mxfp8-mxfp4": Case("kind::mxf8f6f4", E4M3, FP4, MX),
    "mxfp4-mxfp8": Case("kind::mxf8f6f4", FP4, E5M2, MX),
    "mxfp4": Case(r"kind::mxf4\.", FP4, FP4, MX),
    "nvfp4": Case("kind::mxf4nvf4", FP4, FP4, NV, tile=(128, 256)),
    "pair": Case("cta_group::2.kind::f16", "fp16", "fp16", **PAIR),
    "pair-m128": Case("cta_group::2.kind::f16", "fp16", "fp16", **PAIR | {"tile": (128, 128)}),
    "pair-n-major": Case("cta_group::2.kind::f16", "bf16", "bf16", n_major=True, **WIDE_PAIR),
    "pair-fp8": Case("cta_group::2.kind::f8f6f4", E4M3, E4M3, **PAIR),
    "pair-i8": Case("cta_group::2.kind::i8", "i8", "i8", **PAIR),
    "pair-tf32": Case("cta_group::2.kind::tf32", "fp32", "fp32", **PAIR),
    "pair-mxfp8": Case("cta_group::2.kind::mxf8f6f4", E4M3, E4M3, MX, **WIDE_PAIR),
    "pair-mxfp8-mxfp4": Case("cta_group::2.kind::mxf8f6f4", E4M3, FP4, MX, **PAIR),
    "pair-mxfp4": Case(r"cta_group::2.kind::mxf4\.", FP4, FP4, MX, **PAIR),
    "pair-nvfp4": Case("cta_group::2.kind::mxf4nvf4", FP4, FP4, NV, **WIDE_PAIR),
    "multicast": Case(
        r"cp.async.bulk.tensor\S*multicast", "fp16", "fp16", None, (256, 64), TWO, multicast=True
    ),
    "pairs-down": Case(PAIR_MULTICAST, "fp16", "fp16", **PAIRS_DOWN),
    "pairs-across-mxfp8": Case(PAIR_MULTICAST, E4M3, E4M3, MX, **PAIRS_ACROSS),
    "launch-control": Case("try_cancel", "fp16", "fp16", tile=(64, 64), uses_launch_control=True),
    "pair-launch-control-nvfp4": Case(
        r"try_cancel\S*multicast", FP4, FP4, NV, uses_launch_control=True, **PAIR
    ),
}

for name, case in CASES.items():
    print(name, flush=True)
    case.check()
