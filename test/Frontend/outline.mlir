// RUN: kernel-opt %s --tile-outline-linalg -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: %check %t.mlir --target sm_100a --entry 'model_tile{0|1}'

!x = tensor<?x16xf16>
!wide = tensor<?x16xf32>
!w = tensor<16x16xf16>

func.func private @sort(!wide) -> !wide

// CHECK-LABEL: func.func @model_tile0(
// CHECK: linalg.matmul
// CHECK: math.tanh

// Each partition extends the weights itself, so both multiply f16.
// CHECK-LABEL: func.func @model_tile1(
// CHECK-SAME: tensor<16x16xf16>
// CHECK: linalg.matmul

// CHECK-LABEL: func.func @model(
// CHECK: %[[HIDDEN:.*]] = call @model_tile0
// CHECK: %[[SORTED:.*]] = call @sort(%[[HIDDEN]])
// CHECK: %[[ANGLES:.*]] = math.atan %[[SORTED]]
// CHECK: %[[Y:.*]] = call @model_tile1({{.*}}%[[ANGLES]]
// CHECK-NEXT: return %[[Y]]
func.func @model(%x: !x, %w: !w, %last: tensor<16x16xf32>) -> !wide {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %weights = arith.extf %w : !w to tensor<16x16xf32>
  %a = arith.extf %x : !x to !wide
  %0 = linalg.fill ins(%zero : f32) outs(%a : !wide) -> !wide
  %1 = linalg.matmul ins(%a, %weights : !wide, tensor<16x16xf32>) outs(%0 : !wide) -> !wide
  %rows = tensor.dim %1, %c0 : !wide
  %hidden = math.tanh %1 : !wide
  %sorted = call @sort(%hidden) : (!wide) -> !wide
  %angles = math.atan %sorted : !wide
  %2 = arith.truncf %angles : !wide to !x
  %3 = arith.extf %2 : !x to !wide
  %4 = tensor.empty(%rows) : !wide
  %5 = linalg.fill ins(%zero : f32) outs(%4 : !wide) -> !wide
  %y = linalg.matmul ins(%3, %weights : !wide, tensor<16x16xf32>) outs(%5 : !wide) -> !wide
  %z = linalg.matmul ins(%y, %last : !wide, tensor<16x16xf32>) outs(%5 : !wide) -> !wide
  return %z : !wide
}
