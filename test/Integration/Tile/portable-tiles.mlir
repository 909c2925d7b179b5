// Programs whose tiles fit only with overlapping buffers, or in other layouts than the usual ones.

// RUN: %check %s --target '{gfx1201|sm_86}' --entry sequential_rings
// RUN: %check %s --target '{gfx1201|sm_80}' --entry '{narrow_mma|odd_columns}'
// RUN: %check %s --target sm_90a --entry segments

// RUN: kernel-compile %s --target gfx1201 --entry sequential_rings --emit plan | FileCheck %s
// CHECK: shared memory: 65536 of 65536 bytes

!input = !tile.view<64x640xf16, align = 16>
!output = !tile.view<2x64x64xf32, align = 16>
!acc = tensor<64x64xf32>

// The rings of the two loops take 64 and 48 KiB, and a block runs both loops twice.
func.func @sequential_rings(%a: !input, %b: !input, %out: !output) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c48 = arith.constant 48 : i32
  %c64 = arith.constant 64 : i32
  %c640 = arith.constant 640 : i32
  tile.launch blocks %c1 schedule <stages = 4> {
    tile.for_tiles (%i) to (%c2) step [1] {
      %zero = arith.constant dense<0.0> : !acc
      %first = scf.for %k = %c0 to %c640 step %c64 iter_args(%acc = %zero) -> !acc : i32 {
        %x = tile.load %a[%i, %k] : !input -> tensor<64x64xf16>
        %y = tile.load %b[%c0, %k] : !input -> tensor<64x64xf16>
        %yt = tile.transpose %y : tensor<64x64xf16> -> tensor<64x64xf16>
        %next = tile.mma %x, %yt, %acc : tensor<64x64xf16>, tensor<64x64xf16>, !acc
        scf.yield %next : !acc
      }
      // This conversion goes through a scratch buffer.
      %transposed = tile.transpose %first : !acc -> !acc
      %second = scf.for %k = %c0 to %c640 step %c48 iter_args(%acc = %transposed) -> !acc : i32 {
        %x = tile.load %b[%i, %k] : !input -> tensor<64x48xf16>
        %y = tile.load %a[%c0, %k] : !input -> tensor<64x48xf16>
        %yt = tile.transpose %y : tensor<64x48xf16> -> tensor<48x64xf16>
        %next = tile.mma %x, %yt, %acc : tensor<64x48xf16>, tensor<48x64xf16>, !acc
        scf.yield %next : !acc
      }
      tile.store %second, %out[%i, %c0, %c0] : !acc, !output
    }
  }
  return
}

// The layout of the second accumulator's column, repeated, would take 640 registers or more.
!column = tensor<80x1xf32>
func.func @narrow_mma(%a: !input, %out: !output) {
  %c0 = arith.constant 0 : i32
  tile.launch schedule <warps = 8> {
    %x = tile.load %a[%c0, %c0] : !input -> tensor<80x32xf16>
    %y = tile.load %a[%c0, %c0] : !input -> tensor<32x64xf16>
    %wide_zero = arith.constant dense<0.0> : tensor<80x64xf32>
    %wide = tile.mma %x, %y, %wide_zero : tensor<80x32xf16>, tensor<32x64xf16>, tensor<80x64xf32>
    %sums = tile.reduce %wide add along 1 : tensor<80x64xf32> -> !column
    %z = tile.load %a[%c0, %c0] : !input -> tensor<32x1xf16>
    %result = tile.mma %x, %z, %sums : tensor<80x32xf16>, tensor<32x1xf16>, !column
    tile.store %result, %out[%c0, %c0, %c0] : !column, !output
  }
  return
}

// With 16-byte vectors along the rows, 8 threads would hold all 33 columns.
!column_major = !tile.view<64x40xf16, contiguous = 0, align = 16>
func.func @odd_columns(%x: !column_major) {
  %c0 = arith.constant 0 : i32
  tile.launch schedule <warps = 4> {
    %0 = tile.load %x[%c0, %c0] : !column_major -> tensor<64x33xf16>
    %1 = arith.extf %0 : tensor<64x33xf16> to tensor<64x33xf32>
    %2 = math.tanh %1 : tensor<64x33xf32>
    %3 = arith.truncf %2 : tensor<64x33xf32> to tensor<64x33xf16>
    tile.store %3, %x[%c0, %c0] : tensor<64x33xf16>, !column_major
  }
  return
}

// Warps alternate between rows, so no warp holds two adjacent elements of a segment.
!matrix = !tile.view<192x128xi32, align = 16>
func.func @segments(%x: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : i32
  tile.launch schedule <warps = 12> {
    %0 = tile.load %x[%c0, %c0] : !matrix -> tensor<192x128xi32>
    %1 = tile.generic_reduce %0 along 0 : (tensor<192x128xi32>) -> (tensor<32x128xi32>) {
    ^bb0(%lhs: i32, %rhs: i32):
      %sum = arith.addi %lhs, %rhs : i32
      tile.yield %sum : i32
    }
    tile.store %1, %out[%c0, %c0] : tensor<32x128xi32>, !matrix
  }
  return
}
