// RUN: kernel-opt %s --tile-expand-sort | FileCheck %s

// Three elements are padded to four. Unused indices are not exchanged.
// CHECK-LABEL: @values
// CHECK: tile.insert {{.*}} tensor<2x3xi32> into tensor<2x4xi32>
// CHECK: tile.butterfly {{.*}} along 1 xor 1
// CHECK-NOT: tile.butterfly
// CHECK: arith.maxsi
// CHECK: tile.butterfly {{.*}} along 1 xor 3
// CHECK: tile.butterfly {{.*}} along 1 xor 1
// CHECK-NOT: tile.butterfly
// CHECK: tile.extract {{.*}} -> tensor<2x3xi32>
func.func @values(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %values, %indices = tile.sort %x along 1 : tensor<2x3xf32>
  return %values : tensor<2x3xf32>
}
