// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @f(%view: !tile.view<?x?xf16>, %i: i32) {
  // expected-error @below {{requires 2 coordinates, but has 1}}
  %0 = tile.load %view[%i] : !tile.view<?x?xf16> -> tensor<8x8xf16>
  return
}

// -----

func.func @f(%view: !tile.view<?x?xf16>, %i: i32) {
  // expected-error @below {{must be tile (a tensor of rank 2 with a static shape}}
  %0 = tile.load %view[%i, %i] : !tile.view<?x?xf16> -> tensor<?x8xf16>
  return
}

// -----

func.func @f(%view: !tile.view<?x?xf16>, %i: i32, %x: tensor<8x8xf32>) {
  // expected-error @below {{accesses elements of type 'f32', but those of 'view' are 'f16'}}
  tile.store %x, %view[%i, %i] : tensor<8x8xf32>, !tile.view<?x?xf16>
  return
}

// -----

func.func @f(%view: !tile.view<?xf16>, %i: i32) {
  // expected-error @below {{a tile of a view of rank 1 must have 1 row, but has 8}}
  %0 = tile.load %view[%i] : !tile.view<?xf16> -> tensor<8x8xf16>
  return
}

// -----

func.func @f(%view: !tile.view<8x8xf16, shared>, %i: i32) {
  // expected-error @below {{requires a constant origin in shared and tensor memory}}
  %0 = tile.load %view[%i, %i] : !tile.view<8x8xf16, shared> -> tensor<8x8xf16>
  return
}

// -----

func.func @f(%view: !tile.view<8x8xf16, shared>) {
  %c1 = arith.constant 1 : i32
  // expected-error @below {{accesses 8 elements at offset 1 of dimension 0, whose size is 8}}
  %0 = tile.load %view[%c1, %c1] : !tile.view<8x8xf16, shared> -> tensor<8x8xf16>
  return
}

// -----

func.func @f(%a: tensor<8x8xf32>, %b: tensor<8x8xf32>, %c: tensor<8x8xf32>) {
  // expected-error @below {{cast the operands first, as with arith.truncf}}
  %0 = tile.mma %a, %b, %c : tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>
  return
}

// -----

func.func @f(%a: tensor<8x8xf16>, %b: tensor<8x8xf16>, %c: tensor<8x8xf16>) {
  // expected-error @below {{'acc' must have element type f32, but has 'f16'}}
  %0 = tile.mma %a, %b, %c : tensor<8x8xf16>, tensor<8x8xf16>, tensor<8x8xf16>
  return
}

// -----

func.func @f(%a: tensor<8x8xf16>, %b: tensor<4x8xf16>, %c: tensor<8x8xf32>) {
  // expected-error @below {{K extents must match, but 'a' has 8 columns and 'b' has 4 rows}}
  %0 = tile.mma %a, %b, %c : tensor<8x8xf16>, tensor<4x8xf16>, tensor<8x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf16>, %b: tensor<8x8xf16>, %c: tensor<8x8xf32>) {
  // expected-error @below {{'acc' must have shape 4x8, but has 8x8}}
  %0 = tile.mma %a, %b, %c : tensor<4x8xf16>, tensor<8x8xf16>, tensor<8x8xf32>
  return
}

// -----

func.func @f(%x: tensor<3x1xf32>) {
  // expected-error @below {{result must have shape 3x8}}
  %0 = tile.broadcast %x : tensor<3x1xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @below {{result must have shape 4x2}}
  %0 = tile.transpose %x : tensor<2x4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>) {
  // expected-error @below {{accesses 4 elements at offset -1 of dimension 1}}
  %0 = tile.extract %x [0, -1] : tensor<8x8xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%x: tensor<8x8xf16>) {
  // expected-error @below {{widen the tile first}}
  %0 = tile.reduce %x add along 1 : tensor<8x8xf16> -> tensor<8x1xf16>
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>) {
  // expected-error @below {{result must have shape 1x8}}
  %0 = tile.reduce %x add along 0 : tensor<8x8xf32> -> tensor<8x1xf32>
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>) {
  // expected-error @below {{result must have shape 8x8}}
  %0 = tile.convert_layout %x : tensor<8x8xf32> -> tensor<4x16xf32>
  return
}

// -----

!indices = tensor<8x4xi32, #tile.layout<(8:4@lane), (4:1@lane)>>
func.func @f(%view: !tile.view<?xf16>, %i: !indices) {
  // expected-error @below {{result must have the shape and layout of 'indices'}}
  %0 = tile.gather %view[%i] : (!tile.view<?xf16>, !indices) -> tensor<8x4xf16>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{result must have 32 elements}}
  %0 = tile.reshape %x : tensor<4x8xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{'source' must have shape 1x1}}
  %0 = tile.item %x : tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{accesses 8 elements at offset 1 of dimension 1, whose size is 8}}
  %0 = tile.insert %x into %x [0, 1] : tensor<4x8xf32> into tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %y: tensor<8x4xf32>) {
  // expected-error @below {{requires tiles of one shape and layout}}
  tile.print "both" (%x, %y : tensor<4x8xf32>, tensor<8x4xf32>)
  return
}
