# On sm_100a, some of a softmax's exponentials are polynomials with a relative error below 2^-22.
# RUN: %python %s %t

from pathlib import Path

import numpy as np
from runner import enter_scratch_directory, run_kernel

# Each thread has a row of equal exponents, so it computes each both ways.
SOURCE = """
!view = !tile.view<?x32xf32>
!tile = tensor<128x32xf32, #tile.layout<(32:1@lane, 4:1@warp), (32:1@reg)>>
func.func @exp2(%x: !view) -> !view {
  %c0 = arith.constant 0 : i32
  %rows = tile.dim %x, 0 : !view
  %y = tile.alloc(%rows) : !view
  tile.launch {
    tile.for_tiles (%i) to (%rows) step [128] {
      %exponents = tile.load %x[%i, %c0] : !view -> !tile
      %powers = math.exp2 %exponents fastmath<afn> {tile.finite} : !tile
      tile.store %powers, %y[%i, %c0] : !tile, !view
    }
  }
  return %y : !view
}
"""


def compute_exp2(exponents):
    np.save("x.npy", np.repeat(np.float32(exponents)[:, None], 32, axis=1))
    run_kernel("exp2.mlir", "--target=sm_100a", "--device=sim", "--input=x.npy", "--output=y.npy")
    return np.load("y.npy")


enter_scratch_directory()
Path("exp2.mlir").write_text(SOURCE)

# The error depends only on the fraction, which the first range samples densely.
exponents = np.float32([*np.linspace(-0.5, 0.5, 1 << 15), *np.linspace(-125, 127, 1 << 12)])
powers = compute_exp2(exponents)
error = abs(powers / np.exp2(np.float64(exponents))[:, None] - 1).max()
assert error < 2**-22, error
# The columns that differ from `ex2.approx`, the first, are the polynomials: 5 of 16.
assert (powers != powers[:, :1]).any(axis=0).sum() == 10

integers = np.arange(-126, 128)
special_cases = {-127: 0, -1e30: 0, -np.inf: 0, np.nan: np.nan}
powers = compute_exp2([*integers, *special_cases])
for column in powers.T:
    np.testing.assert_array_equal(column, [*np.exp2(integers), *special_cases.values()])
