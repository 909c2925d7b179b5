// A gfx11 WMMA reads its operands from all lanes, so all must be active.

// DEFINE: %{lanes} = %python %S/Inputs/wmma_lanes.py | FileCheck %s
// DEFINE: %{all-active} = %{lanes} --implicit-check-not=OFF
// RUN: kernel-compile %s --target gfx1100 | %{all-active}
// RUN: kernel-compile %examples/matmul.mlir --target gfx1100 | %{all-active}
// RUN: kernel-compile %examples/matmul_wmma.mlir --target gfx1151 | %{all-active}
// CHECK: all lanes

// LLVM 22.1.8 sinks the WMMA into the branch around its store, unless empty
// inline assembly pins it. Once this fails, `Atom::sinksIntoBranches` can go.
// RUN: kernel-compile %s --target gfx1100 --emit llvm | grep -v 'void asm sideeffect ""' \
// RUN:   | llc -O3 -mcpu=gfx1100 | %{lanes} --check-prefix=UNPINNED
// UNPINNED: LANES OFF

!in = !tile.view<16x16xf16>
!out = !tile.view<16x9xf32>

func.func @ragged(%a: !in, %b: !in, %c: !out) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %zeros = arith.constant dense<0.0> : tensor<16x16xf32>
    %x = tile.load %a[%c0, %c0] : !in -> tensor<16x16xf16>
    %y = tile.load %b[%c0, %c0] : !in -> tensor<16x16xf16>
    %sum = tile.tiled_mma %x, %y, %zeros atom "wmma.gfx11" warps [1, 1]
        : tensor<16x16xf16>, tensor<16x16xf16>, tensor<16x16xf32>
    // With two stores to one view, each element's store is behind a branch.
    tile.store %zeros, %c[%c0, %c0] : tensor<16x16xf32>, !out
    tile.store %sum, %c[%c0, %c0] : tensor<16x16xf32>, !out
  }
  return
}
