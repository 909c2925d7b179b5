// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-check --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @below {{cannot run on the host}}
  %0 = tile.id block
  return
}

// -----

// expected-error @below {{argument #0 has type 'f80', but must be a global view, a tensor, or a scalar}}
func.func @f(%x: f80) {
  return
}

// -----

!acc = tensor<64x64xf32>
func.func @f() {
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    // expected-error @below {{is not supported inside a launch}}
    %0 = math.atan %zeros : !acc
  }
  return
}

// -----

func.func @f() {
  tile.launch {
    // expected-error @below {{is not supported inside a launch}}
    %0 = tile.alloc : !tile.view<8xf32>
  }
  return
}

// -----

!tmem = !tile.view<128x64xf32, tmem>
func.func @f() {
  tile.launch {
    // expected-error @below {{cannot run on sm_90a, which has no tensor memory}}
    %0 = tile.alloc : !tmem
  }
  return
}

// -----

func.func @f(%n: i32) {
  tile.launch {
    // expected-error @below {{result #0 has type 'index', but kernels require fixed-width integers; use i32}}
    %0 = arith.index_cast %n : i32 to index
  }
  return
}

// -----

func.func @f() {
  tile.launch {
    // expected-error @below {{result #0 has type 'tensor<8xf32>', but kernels support only scalars and tiles with two static dimensions}}
    %0 = arith.constant dense<0.0> : tensor<8xf32>
  }
  return
}

// -----

func.func @f() {
  tile.launch {
    // expected-error @below {{must be a splat}}
    %0 = arith.constant dense<[[0, 1]]> : tensor<1x2xi32>
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
func.func @f(%view: !view) {
  tile.launch {
    %true = arith.constant true
    // expected-error @below {{operand #1 has type '!tile.view<?x?xf16>', but in a launch this op supports only scalars and tiles}}
    %0 = arith.select %true, %view, %view : !view
  }
  return
}

// -----

func.func @f() {
  tile.launch schedule <warps = 4> {
    // expected-error @below {{has a layout for 2 warps of 32 lanes, but the op runs on 4 warps of 32 lanes}}
    %0 = tile.iota 0 : tensor<2x32xi32, #tile.layout<(2:1@warp), (32:1@lane)>>
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>
func.func @f(%view: !view, %n: i32) {
  tile.launch schedule <warps = 4> {
    %zeros = arith.constant dense<0.0> : !acc
    %x = tile.load %view[%n, %n] : !view -> !tile
    // expected-error @below {{has a warp grid of 2x1, but runs on 4 warps}}
    %0 = tile.tiled_mma %x, %x, %zeros atom "mma.16x8x16" warps [2, 1] : !tile, !tile, !acc
  }
  return
}

// -----

!acc = tensor<64x64xf32>
!pending = !tile.pending<tensor<64x64xf32>>
func.func @f() {
  tile.launch schedule <warps = 2> {
    %zeros = arith.constant dense<0.0> : !acc
    // expected-error @below {{pending result #0 has shape 64x64 on 2 warps starting at warp 0, but requires whole warpgroups}}
    %0 = tile.pending %zeros : !pending
  }
  return
}

// -----

!acc = tensor<64x64xf32>
!pending = !tile.pending<tensor<64x64xf32>>
func.func @f() {
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    // expected-error @below {{pending result #0 has 2 uses, but requires exactly 1}}
    %0 = tile.pending %zeros : !pending
    %1 = tile.await %0 : !pending
    %2 = tile.await %0 : !pending
  }
  return
}

// -----

!rows = tensor<128x8xf32, #tile.layout<(32:1@lane, 4:1@warp), (8:1@reg)>>
func.func @f() {
  tile.launch {
    %zeros = arith.constant dense<0.0> : !rows
    // expected-error @below {{but wgmma requires '!tile.pending<tensor<128x8xf32, #tile.layout<(8:4@lane}}
    %0 = tile.pending %zeros : !tile.pending<!rows>
    %1 = tile.await %0 : !tile.pending<!rows>
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>
!pending = !tile.pending<tensor<64x64xf32>>
!b = !tile.descriptor<!buffer, k = 0>
func.func @f(%view: !view, %n: i32) {
  tile.launch schedule <warps = 8> {
    %zeros = arith.constant dense<0.0> : !acc
    %x = tile.load %view[%n, %n] : !view -> !tile
    %buffer = tile.alloc : !buffer
    %b = tile.descriptor %buffer : !b
    %0 = tile.pending %zeros : !pending
    // expected-error @below {{N per warpgroup must be a multiple of 64, but is 32; use fewer warps}}
    %1 = tile.wgmma %x, %b, %0 : !tile, !b, !pending
    %2 = tile.await %1 : !pending
  }
  return
}

// -----

!pending = !tile.pending<tensor<64x64xf32>>
func.func @f(%flag: i1) {
  tile.launch {
    %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
    // expected-error @below {{is used by 'tile.await' in a nested region}}
    %0 = tile.pending %zeros : !pending
    scf.if %flag {
      %1 = tile.await %0 : !pending
    }
  }
  return
}

// -----

func.func @f() {
  tile.launch {
    %x = arith.constant 1.0 : f8E5M2
    // expected-error @below {{operand #0 has type 'f8E5M2', but storage-only types support no arithmetic}}
    %0 = arith.addf %x, %x : f8E5M2
  }
  return
}
