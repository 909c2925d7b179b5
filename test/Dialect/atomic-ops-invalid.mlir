// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<1x8xf16>, %view: !tile.view<?xf16>, %i: i32) {
  // expected-error @below {{'max' requires elements of i32, i64, f32 or f64, but they are 'f16'}}
  %0 = tile.atomic max %x, %view[%i] : tensor<1x8xf16>, !tile.view<?xf16>
  return
}

// -----

func.func @f(%x: tensor<1x8xi32>, %view: !tile.view<?xi32>, %i: i32) {
  // expected-error @below {{must have 'expected' if and only if its kind is 'compare_exchange'}}
  %0 = tile.atomic compare_exchange %x, %view[%i] : tensor<1x8xi32>, !tile.view<?xi32>
  return
}

// -----

func.func @f(%x: tensor<1x8xi32>, %y: tensor<1x4xi32>, %view: !tile.view<?xi32>, %i: i32) {
  // expected-error @below {{'expected' must have the type of 'value'}}
  %0 = tile.atomic compare_exchange %x, %view[%i] expected(%y : tensor<1x4xi32>)
      : tensor<1x8xi32>, !tile.view<?xi32>
  return
}

// -----

func.func @f(%x: tensor<1x8xi32>, %i: tensor<1x4xi32>, %view: !tile.view<?xi32>) {
  // expected-error @below {{'value' must have the shape and layout of 'indices'}}
  %0 = tile.atomic_at add %x, %view[%i] : tensor<1x8xi32>, !tile.view<?xi32>, tensor<1x4xi32>
  return
}

// -----

func.func @f(%view: !tile.view<?xf32>, %i: i32) {
  // expected-error @below {{accesses elements of type 'i32', but those of 'view' are 'f32'}}
  tile.poll %view[%i] until %i : !tile.view<?xf32>
  return
}
