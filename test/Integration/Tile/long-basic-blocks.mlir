// A random kernel whose AMD code has basic blocks of over 20,000 instructions, so
// LLVM's machine schedulers are omitted.

// REQUIRES: full
// RUN: kernel-run %s --device=sim --target=gfx1201 --seed=300204 --check --shape=314x270 --shape=80x192 --shape=224x256 --shape=157x316 --shape=3x144x240

func.func @random(%0: !tile.view<?x?xf8E4M3FN>, %1: !tile.view<?x?xf8E4M3FN, contiguous = 0, align = 16>, %2: i32, %3: !tile.view<?x?xf8E4M3FN, contiguous = 0, align = 16>, %4: !tile.view<?x?xf32>, %5: !tile.view<?x?x?xf32>) -> (!tile.view<?x?xf8E4M3FN, contiguous = 0>, !tile.view<?x?xf32, align = 16>) {
  %6 = arith.constant 240 : i32
  %7 = arith.constant 157 : i32
  %8 = arith.constant 240 : i32
  %9 = arith.constant 160 : i32
  %10 = tile.alloc(%8, %9) : !tile.view<?x?xf8E4M3FN, contiguous = 0>
  %11 = arith.constant 3 : i32
  %12 = arith.constant 160 : i32
  %13 = tile.alloc(%11, %12) : !tile.view<?x?xf32, align = 16>
  tile.launch schedule <warps = 3, stages = 1, group = 8> {
    %14 = tile.alloc : !tile.view<160x80xf8E4M3FN, shared, contiguous = 1>
    tile.for_tiles (%15, %16) to (%6, %7) step [80, 80] {
      %17 = arith.constant 80 : i32
      %18 = arith.constant 0 : i32
      %19 = tile.load %0[%15, %15] : !tile.view<?x?xf8E4M3FN> -> tensor<80x40xf8E4M3FN>
      %20 = arith.extf %19 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %21 = math.absf %20 : tensor<80x40xf32>
      %22 = arith.truncf %21 : tensor<80x40xf32> to tensor<80x40xf8E4M3FN>
      %23 = arith.extf %22 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %24 = arith.negf %23 : tensor<80x40xf32>
      %25 = arith.truncf %24 : tensor<80x40xf32> to tensor<80x40xf8E4M3FN>
      %26 = arith.extf %25 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %27 = math.expm1 %26 : tensor<80x40xf32>
      %28 = arith.truncf %27 : tensor<80x40xf32> to tensor<80x40xf8E4M3FN>
      %29 = arith.constant 0 : i32
      %30 = tile.load %1[%29, %16] : !tile.view<?x?xf8E4M3FN, contiguous = 0, align = 16> -> tensor<80x40xf8E4M3FN>
      %31 = arith.extf %30 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %32 = math.absf %31 : tensor<80x40xf32>
      %33 = arith.truncf %32 : tensor<80x40xf32> to tensor<80x40xf8E4M3FN>
      %34 = arith.constant dense<1.0> : tensor<80x40xf8E4M3FN>
      %35 = arith.extf %33 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %36 = arith.extf %34 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %37 = arith.addf %35, %36 : tensor<80x40xf32>
      %38 = arith.truncf %37 : tensor<80x40xf32> to tensor<80x40xf8E4M3FN>
      %39 = arith.extf %28 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %40 = arith.extf %38 : tensor<80x40xf8E4M3FN> to tensor<80x40xf32>
      %41 = arith.divf %39, %40 : tensor<80x40xf32>
      %42 = arith.truncf %41 : tensor<80x40xf32> to tensor<80x40xf8E4M3FN>
      %43 = tile.iota 0 : tensor<80x40xi32>
      %44 = arith.constant 37 : i32
      %45 = arith.remsi %15, %44 : i32
      %46 = tile.splat %45 : tensor<80x40xi32>
      %47 = arith.addi %43, %46 : tensor<80x40xi32>
      %48 = tile.iota 0 : tensor<80x40xi32>
      %49 = arith.constant 37 : i32
      %50 = arith.remsi %16, %49 : i32
      %51 = tile.splat %50 : tensor<80x40xi32>
      %52 = arith.addi %48, %51 : tensor<80x40xi32>
      %53 = arith.cmpi sge, %47, %52 : tensor<80x40xi32>
      %54 = arith.select %53, %42, %25 : tensor<80x40xi1>, tensor<80x40xf8E4M3FN>
      %55 = arith.constant 1 : i32
      %56 = arith.muli %2, %55 : i32
      %57 = arith.addi %16, %56 : i32
      %58 = tile.load %3[%16, %57] : !tile.view<?x?xf8E4M3FN, contiguous = 0, align = 16> -> tensor<80x40xf8E4M3FN>
      %59 = tile.concat %54, %58 : tensor<80x40xf8E4M3FN> -> tensor<80x80xf8E4M3FN>
      tile.store %59, %14[%17, %18] : tensor<80x80xf8E4M3FN>, !tile.view<160x80xf8E4M3FN, shared, contiguous = 1>
      %60 = tile.load %14[%17, %18] : !tile.view<160x80xf8E4M3FN, shared, contiguous = 1> -> tensor<80x80xf8E4M3FN>
      %61 = arith.extf %60 : tensor<80x80xf8E4M3FN> to tensor<80x80xf32>
      %62 = tile.scan %61 along 1 : (tensor<80x80xf32>) -> (tensor<80x80xf32>) { ^bb0(%l0: f32, %r0: f32): %s = arith.addf %l0, %r0 : f32 tile.yield %s : f32 }
      %63 = arith.truncf %62 : tensor<80x80xf32> to tensor<80x80xf8E4M3FN>
      tile.store %63, %10[%15, %16] : tensor<80x80xf8E4M3FN>, !tile.view<?x?xf8E4M3FN, contiguous = 0>
      %64 = tile.extract %51 [79, 0] : tensor<80x40xi32> -> tensor<1x40xi32>
      %65 = tile.reduce %64 max along 1 : tensor<1x40xi32> -> tensor<1x1xi32>
      %66 = tile.broadcast %65 : tensor<1x1xi32> -> tensor<1x80xi32>
      %67 = arith.sitofp %66 : tensor<1x80xi32> to tensor<1x80xf32>
      %68 = arith.constant -3 : i32
      %69 = arith.addi %15, %68 : i32
      %70 = tile.load %4[%16, %69] : !tile.view<?x?xf32> -> tensor<1x80xf32>
      %71 = math.absf %70 : tensor<1x80xf32>
      %72 = arith.negf %71 : tensor<1x80xf32>
      %73 = math.exp %72 : tensor<1x80xf32>
      %74 = arith.constant 16 : i32
      %75 = arith.addi %16, %74 : i32
      %76 = arith.constant 3 : i32
      %77 = arith.remui %16, %76 : i32
      %78 = tile.load %5[%77, %16, %75] : !tile.view<?x?x?xf32> -> tensor<1x80xf32>
      %79 = tile.insert %73 into %78 [0, 0] : tensor<1x80xf32> into tensor<1x80xf32>
      %80 = arith.subf %67, %79 : tensor<1x80xf32>
      %81 = arith.constant 80 : i32
      %82 = arith.divsi %15, %81 : i32
      %83 = arith.constant 1 : i32
      %84 = arith.muli %82, %83 : i32
      tile.store %80, %13[%84, %16] : tensor<1x80xf32>, !tile.view<?x?xf32, align = 16>
    }
  }
  return %10, %13 : !tile.view<?x?xf8E4M3FN, contiguous = 0>, !tile.view<?x?xf32, align = 16>
}
