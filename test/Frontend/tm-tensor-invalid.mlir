// RUN: kernel-opt %s --tile-set-target=target=sm_80 --tile-expand-linalg --split-input-file --verify-diagnostics

!x = tensor<8xf32>
func.func @f(%x: !x, %initial: tensor<f32>) {
  // expected-error @below {{body must be one associative op of arith}}
  %r:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : !x) outs(%x, %initial : !x, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    tm_tensor.yield %c : f32
  } -> !x, tensor<f32>
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x) {
  // expected-error @below {{output #1 must be compatible with 'tensor<f32>', but has type 'tensor<8xf32>'}}
  %r:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : !x) outs(%x, %x : !x, !x) -> !x, !x
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x) {
  // expected-error @below {{must take 1 inputs and 2 outputs}}
  %r = tm_tensor.scan dimension(0) inclusive(true) outs(%x : !x) -> !x
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x) {
  // expected-error @below {{'dimension' must be an i64 in [0, 1)}}
  %r = tm_tensor.sort dimension(1) outs(%x : !x) -> !x
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x) {
  // expected-error @below {{body must be one block with arguments of types (f32, f32)}}
  %r = tm_tensor.sort dimension(0) outs(%x : !x) -> !x
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x) {
  // expected-error @below {{body must be one arith.cmpi or arith.cmpf that orders its first two arguments}}
  %r = tm_tensor.sort dimension(0) outs(%x : !x) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.cmpf oeq, %a, %b : f32
    tm_tensor.yield %c : i1
  } -> !x
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x, %i: tensor<8x1xi32>) {
  // expected-error @below {{'dimension_map' must list 1 distinct dimensions in [0, 1)}}
  %r = tm_tensor.scatter <{dimension_map = array<i64: 1>}> ins(%x, %i : !x, tensor<8x1xi32>) outs(%x : !x) -> !x
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x) {
  // expected-error @below {{indices must be a matrix of integers with a static column count}}
  %r = tm_tensor.scatter {dimension_map = array<i64: 0>} ins(%x, %x : !x, !x) outs(%x : !x) -> !x
  return
}

// -----

!x = tensor<8xf32>
func.func @f(%x: !x) {
  // expected-error @below {{operand #2 must be compatible with 'tensor<8xi32>', but has type 'tensor<8xf32>'}}
  %r:2 = tm_tensor.topk dimension(0) ins(%x : !x) outs(%x, %x : !x, !x) -> !x, !x
  return
}

// -----

!x = tensor<8xi32>
func.func @f(%x: !x) {
  // expected-error @below {{body must be a strict comparison}}
  %r:2 = tm_tensor.topk dimension(0) ins(%x : !x) outs(%x, %x : !x, !x) {
  ^bb0(%a: i32, %b: i32):
    %c = arith.cmpi sle, %a, %b : i32
    tm_tensor.yield %c : i1
  } -> !x, !x
  return
}
