// RUN: kernel-opt %s --split-input-file --verify-diagnostics --tile-set-target=target=sm_90a --tile-check

!view = !tile.view<?x?xf16>
func.func @early_load_of_written_view(%x: !view, %n: i32) {
  tile.launch {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    scf.for %i = %c0 to %n step %c1 : i32 {
      // expected-error @below {{has stage -1, so it must read a global view that the launch does not write}}
      %row = tile.load %x[%i, %c0] {tile.schedule = #tile.op_schedule<stage = -1>} : !view -> tensor<1x128xf16>
      tile.store %row, %x[%n, %c0] : tensor<1x128xf16>, !view
    }
  }
  return
}

// -----

!a = tensor<64x64xf16>
!c = tensor<64x64xf32>
func.func @late_mma_with_early_use(%n: i32) {
  tile.launch {
    %c1 = arith.constant 1 : i32
    %a = arith.constant dense<1.0> : !a
    %c = arith.constant dense<0.0> : !c
    scf.for %i = %c1 to %n step %c1 : i32 {
      // expected-error @below {{has stage 1, so only the next iteration can use its result, but 'math.exp' uses it in the same one}}
      %x = tile.mma %a, %a, %c {tile.schedule = #tile.op_schedule<stage = 1>} : !a, !a, !c
      // expected-note @below {{the use is here}}
      %y = math.exp %x : !c
    }
  }
  return
}

// -----

!a = tensor<64x64xf16>
!c = tensor<64x64xf32>
func.func @order_against_program_order(%n: i32) {
  tile.launch {
    %c1 = arith.constant 1 : i32
    %a = arith.constant dense<1.0> : !a
    %c = arith.constant dense<0.0> : !c
    scf.for %i = %c1 to %n step %c1 : i32 {
      %x = tile.mma %a, %a, %c {tile.schedule = #tile.op_schedule<order = 2>} : !a, !a, !c
      // expected-error @below {{has order 1, but must have more than 2, the order of an earlier MMA in stage 0}}
      %y = tile.mma %a, %a, %x {tile.schedule = #tile.op_schedule<order = 1>} : !a, !a, !c
    }
  }
  return
}

// -----

func.func @field_of_another_op(%x: !tile.view<?xf32>, %i: i32) {
  tile.launch {
    // expected-error @below {{has a schedule with a positive 'stage', which applies only to MMAs}}
    %row = tile.load %x[%i] {tile.schedule = #tile.op_schedule<stage = 1>} : !tile.view<?xf32> -> tensor<1x128xf32>
  }
  return
}

// -----

func.func @schedule_of_arithmetic(%i: i32) {
  // expected-error @below {{cannot have a schedule}}
  %j = arith.addi %i, %i {tile.schedule = #tile.op_schedule<role = "load">} : i32
  return
}

// -----

func.func @role_of_gather(%table: !tile.view<?xi32>, %i: i32) {
  // expected-error @below {{has a schedule with 'role', which applies only to loads, MMAs and stores}}
  %j = tile.gather %table[%i] {tile.schedule = #tile.op_schedule<role = "load">} : (!tile.view<?xi32>, i32) -> i32
  return
}

// -----

func.func @contradictory_scheduler(%n: i32) {
  tile.launch schedule <persistent = true> {
    // expected-error @below {{has the scheduler 'static', which contradicts #tile.schedule<persistent = true>}}
    tile.for_tiles (%i) to (%n) step [1] attributes {tile.scheduler = #tile.scheduler<static>} {
    }
  }
  return
}

// -----

func.func @static_scheduler_with_device_bound(%sizes: !tile.view<?xi32>, %index: i32) {
  tile.launch {
    %n = tile.gather %sizes[%index] : (!tile.view<?xi32>, i32) -> i32
    // expected-error @below {{has bounds from device memory, which require the scheduler 'persistent', not 'static'}}
    tile.for_tiles (%i) to (%n) step [1] attributes {tile.scheduler = #tile.scheduler<static>} {
    }
  }
  return
}

// -----

func.func @replicas_without_tile_loop() {
  tile.launch {
    tile.roles {
      // expected-error @below {{has replicas, which require a 'tile.for_tiles'}}
      tile.role "compute" warps 4 attributes {tile.replicas = 2} {
      }
    }
  }
  return
}

// -----

!ring = !tile.ring<!tile.view<64x64xf16, shared>>
func.func @replicas_fill_a_ring(%n: i32) {
  tile.launch {
    %ring = tile.ring : !ring
    tile.roles {
      tile.role "compute" warps 4 attributes {tile.replicas = 2} {
        tile.for_tiles (%i) to (%n) step [1] {
          // expected-error @below {{cannot be in a role with 2 replicas, which can consume rings but not fill them}}
          %slot, %buffer = tile.acquire %ring : !ring
          tile.publish %slot
        }
      }
    }
  }
  return
}
