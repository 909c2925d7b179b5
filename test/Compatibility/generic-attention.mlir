// Released versions print tile.attention in the generic syntax with 10 operand segments.
// RUN: kernel-opt %s | FileCheck %s

!heads = tensor<?x?x?x64xf16>

// CHECK: tile.attention %arg0, %arg0, %arg0 kv_lengths %arg1 {causal}
func.func @attention(%x: !heads, %lengths: tensor<?xi32>) -> !heads {
  %out = "tile.attention"(%x, %x, %x, %lengths)
      <{causal, operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0, 0, 0, 0, 0>}> ({}, {})
      : (!heads, !heads, !heads, tensor<?xi32>) -> !heads
  return %out : !heads
}
