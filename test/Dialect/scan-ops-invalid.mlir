// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{with a divisor of its size in dimension 1}}
  %0 = tile.generic_reduce %x along 1 : (tensor<4x8xf32>) -> tensor<4x3xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{'combiner' must take the elements 'f32' twice}}
  %0 = tile.scan %x along 1 : (tensor<4x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%a: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: tensor<4x8xi32>) {
  %0 = tile.scan %x along 1 : (tensor<4x8xi32>) -> tensor<4x8xi32> {
  ^bb0(%a: i32, %b: i32):
    // expected-error @below {{is in a combiner, which supports only arith and math ops}}
    %block = tile.id block
    tile.yield %block : i32
  }
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{'segment' must divide the size 8, but is 3}}
  %0 = tile.scan %x along 1 segment 3 : (tensor<4x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: tensor<4x8xi1>) {
  // expected-error @below {{cannot sort elements of 'i1'}}
  %values, %indices = tile.sort %x along 0 : tensor<4x8xi1>
  return
}

// -----

func.func @f(%x: tensor<4x12xf32>) {
  // expected-error @below {{requires a size that is a power of two above 'mask', 1, but the size is 12}}
  %0 = tile.butterfly %x along 1 xor 1 : tensor<4x12xf32>
  return
}
