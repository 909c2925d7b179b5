// RUN: kernel-opt %s --tile-set-target=target=sm_100a --tile-check --split-input-file --verify-diagnostics

!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f() {
  tile.launch {
    // expected-error @below {{requires at least one tile.acquire and one tile.wait, but has 1 and 0}}
    %ring = tile.ring depth 1 : !ring
    %free, %to = tile.acquire %ring : !ring
    tile.publish %free
  }
  return
}

// -----

!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f() {
  tile.launch {
    // expected-error @below {{is published `after copies`, but no tile.tma_load or tile.async_copy writes it}}
    %ring = tile.ring depth 1 : !ring
    %free, %to = tile.acquire %ring : !ring
    tile.publish %free after copies
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!buffer = !tile.view<64x64xf16, shared>
!tile = tensor<64x64xf16>
!ring = !tile.ring<!buffer>
func.func @f() {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %ring = tile.ring depth 1 : !ring
    %free, %to = tile.acquire %ring : !ring
    tile.publish %free
    %full, %from = tile.wait %ring : !ring
    // expected-note @below {{ownership of the slot ends here}}
    tile.release %full
    // expected-error @below {{accesses ring buffer #0 after 'tile.release' of its slot}}
    %0 = tile.load %from[%c0, %c0] : !buffer -> !tile
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %ring = tile.ring depth 1 : !ring
    %free, %to = tile.acquire %ring : !ring
    // expected-error @below {{accesses ring buffer #0 asynchronously, but 'tile.publish' of its slot completes `after threads`; use `after copies`}}
    tile.tma_load %view[%c0, %c0], %to signal %free : !view, !buffer, !tile.slot
    tile.publish %free
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %ring = tile.ring depth 1 : !ring
    %free, %to = tile.acquire %ring : !ring
    tile.publish %free
    %full, %from = tile.wait %ring : !ring
    // expected-error @below {{reads ring buffer #0, but requires a buffer of tile.alloc}}
    tile.tma_store %from, %view[%c0, %c0] : !buffer, !view
    tile.release %full
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %ring = tile.ring depth 1 : !ring
    %free, %to = tile.acquire %ring : !ring
    // expected-error @below {{completes `after threads`, but another 'tile.publish' of the ring completes `after copies`}}
    tile.publish %free
    %next, %other = tile.acquire %ring : !ring
    tile.tma_load %view[%c0, %c0], %other signal %next : !view, !buffer, !tile.slot
    tile.publish %next after copies
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f() {
  tile.launch {
    %ring = tile.ring depth 1 : !ring
    tile.roles {
      tile.role "a" warps 1 {
        %free, %to = tile.acquire %ring : !ring
        tile.publish %free
      }
      tile.role "b" warps 1 {
        %full, %from = tile.wait %ring : !ring
        tile.release %full
        // expected-error @below {{is in role "b", but another 'tile.acquire' of the ring is in role "a"}}
        %next, %other = tile.acquire %ring : !ring
        tile.publish %next
      }
    }
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %ring = tile.ring depth 1 : !ring
    %buffer = tile.alloc : !buffer
    %free, %to = tile.acquire %ring : !ring
    // expected-error @below {{signals a slot, but its buffer is not in that slot}}
    tile.tma_load %view[%c0, %c0], %buffer signal %free : !view, !buffer, !tile.slot
    tile.publish %free
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %buffer = tile.alloc : !buffer
    // expected-error @below {{the threads of one role, but its buffer is not from tile.acquire}}
    tile.async_copy %view[%c0, %c0], %buffer : !view, !buffer
  }
  return
}

// -----

!a = !tile.view<128x64xf16, tmem>
!buffer = !tile.view<64x64xf16, shared>
!tmem = !tile.view<128x64xf32, tmem>
!b = !tile.descriptor<!buffer, k = 0>
func.func @f() {
  tile.launch {
    %ring = tile.ring : !tile.ring<!tmem>
    %a = tile.alloc : !a
    %buffer = tile.alloc : !buffer
    %b = tile.descriptor %buffer : !b
    %false = arith.constant false
    %free, %to = tile.acquire %ring : !tile.ring<!tmem>
    // expected-error @below {{of its slot completes `after threads`; use `after mma`}}
    tile.umma %a, %b, %to accumulate %false : !a, !b, !tmem
    tile.publish %free
    %full, %from = tile.wait %ring : !tile.ring<!tmem>
    tile.release %full
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch schedule <cluster = 2> {
    // expected-error @below {{cannot share its memory, because other blocks access it through multicast}}
    %ring = tile.ring depth 1 : !ring
    %alias = tile.ring alias(%ring : !ring) : !ring
    %free, %to = tile.acquire %ring : !ring
    tile.tma_load %view[%c0, %c0], %to signal %free multicast : !view, !buffer, !tile.slot
    tile.publish %free after copies
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!ring = !tile.ring<!tile.view<128x64xf32, tmem>>
func.func @f() {
  tile.launch {
    // expected-error @below {{has `tile.overlap` = 32, which requires depth 2, and a consumer that loads}}
    %ring = tile.ring depth 2 {tile.overlap = 32} : !ring
    %free, %to = tile.acquire %ring : !ring
    tile.publish %free
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!ring = !tile.ring<!tile.view<128x64xf32, tmem>>
func.func @f() {
  tile.launch {
    // expected-error @below {{has `tile.scale_slots`, which requires a depth of at least 2, and tensor memory that only}}
    %ring = tile.ring depth 4 {tile.scale_slots = 2} : !ring
    %free, %to = tile.acquire %ring : !ring
    tile.publish %free
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!ring = !tile.ring<!tile.view<64x64xf16, shared>>
func.func @f() {
  tile.launch {
    %ring = tile.ring depth 1 : !ring
    %free, %to = tile.acquire %ring : !ring
    // expected-error @below {{has `tile.retain`, which requires a producer of 4 warps that accesses only tensor memory}}
    tile.publish %free {tile.retain}
    %full, %from = tile.wait %ring : !ring
    tile.release %full
  }
  return
}

// -----

!a = !tile.view<128x64xf16, shared>
!b = !tile.view<64x64xf16, shared>
!acc = !tile.view<128x128xf32, tmem>
!a_descriptor = !tile.descriptor<!a, k = 1>
!b_descriptor = !tile.descriptor<!b, k = 0>

func.func @paired_ring_with_copies_and_stores(%in: !tile.view<?x?xf16, align = 16>) {
  %c0 = arith.constant 0 : i32
  %false = arith.constant false
  tile.launch schedule <warps = 4, cluster = 2> {
    // expected-error @below {{only in a producer that is published `after threads`}}
    %operands = tile.ring : !tile.ring<!a, !b>
    %acc = tile.alloc : !acc
    %zeros = arith.constant dense<0.0> : tensor<128x64xf16>
    %free, %a_out, %b_out = tile.acquire %operands : !tile.ring<!a, !b>
    tile.store %zeros, %a_out[%c0, %c0] : tensor<128x64xf16>, !a
    tile.tma_load %in[%c0, %c0], %b_out signal %free : !tile.view<?x?xf16, align = 16>, !b, !tile.slot
    tile.publish %free after copies
    %full, %a_in, %b_in = tile.wait %operands : !tile.ring<!a, !b>
    %a = tile.descriptor %a_in : !a_descriptor
    %b = tile.descriptor %b_in : !b_descriptor
    tile.umma %a, %b, %acc accumulate %false pair : !a_descriptor, !b_descriptor, !acc
    tile.release %full after mma
  }
  return
}
