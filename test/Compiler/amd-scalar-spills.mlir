// A generated program that spills about 500 scalar registers. Without a workaround,
// LLVM 22.1.8 loses the stride of one view, and a load goes out of bounds.

// REQUIRES: full
// RUN: kernel-run %s --device=sim --target=gfx1100 --seed=20623 --check --shape=152 --shape=64 \
// RUN: --shape=174x246 --shape=192x112 --shape=176x176 --shape=200 --shape=200 --shape=80x152 \
// RUN: --shape=144x176 --shape=240x176 --shape=160x64 --shape=182x143 --shape=32 --shape=160x2 \
// RUN: --shape=237 --shape=40 --shape=43x59 --shape=29 --shape=3 --shape=96x48 --shape=16x256 \
// RUN: --shape=3 --shape=112x80 --shape=48x64 --shape=71x92 --shape=192 --shape=80x32 \
// RUN: --shape=40 --shape=240x64 --shape=255x60 --shape=256x80 --shape=200 --shape=272x256

func.func @random(%0: !tile.view<?xi16>, %1: !tile.view<?xi16>, %2: !tile.view<?x?xf16, contiguous = 0>, %3: i32, %4: i32, %5: !tile.view<192x112xf8E5M2, contiguous = 0, align = 16>, %6: !tile.view<?x?xf8E4M3FN, align = 16>, %7: !tile.view<?xbf16>, %8: !tile.view<?xi32>, %9: i32, %10: !tile.view<?x?xbf16>, %11: !tile.view<?x?xf16, align = 16>, %12: !tile.view<?x?xf16, align = 16>, %13: !tile.view<160x64xf32>, %14: i32, %15: !tile.view<?x?xf32>, %16: !tile.view<?xf16, align = 16>, %17: !tile.view<160x2xf16>, %18: !tile.view<?xi16>, %19: !tile.view<?xi16>, %20: !tile.view<?x?xf16, contiguous = 0>, %21: !tile.view<?xi16>, %22: !tile.view<?xi32>, %23: !tile.view<96x48xf32, align = 16>, %24: !tile.view<?x?xf32, align = 16>, %25: !tile.view<?xi32>, %26: !tile.view<?x?xf32, align = 16>, %27: !tile.view<48x64xf32>, %28: !tile.view<71x92xf32, contiguous = 0>, %29: !tile.view<?xi16>, %30: f16, %31: !tile.view<?x?xf32, align = 16>, %32: !tile.view<?xf16>, %33: !tile.view<?x?xf16, align = 16>, %34: !tile.view<255x60xf16, contiguous = 0>, %35: !tile.view<?x?xbf16, align = 16>, %36: !tile.view<?xi8>, %37: !tile.view<?x?xi8, contiguous = 0, align = 16>) -> (!tile.view<?x?xf32, contiguous = 0>, !tile.view<?x?xf16, contiguous = 0, align = 16>, !tile.view<?x?xi8>) {
  %38 = tile.dim %0, 0 : !tile.view<?xi16>
  %39 = tile.dim %1, 0 : !tile.view<?xi16>
  %40 = arith.constant 184 : i32
  %41 = arith.constant 155 : i32
  %42 = arith.constant 62 : i32
  %43 = tile.alloc(%41, %42) : !tile.view<?x?xf32, contiguous = 0>
  tile.launch schedule <group = 1> {
    tile.for_tiles (%44, %45) to (%38, %39) step [32, 32] {
      %46 = arith.constant dense<0.0> : tensor<32x32xf32>
      %47 = arith.constant 0 : i32
      %48 = arith.constant 64 : i32
      %49, %50 = scf.while (%51 = %47, %52 = %46) : (i32, tensor<32x32xf32>) -> (i32, tensor<32x32xf32>) {
        %54 = tile.load %2[%44, %51] : !tile.view<?x?xf16, contiguous = 0> -> tensor<32x64xf16>
        %55 = arith.constant 0 : i32
        %56 = arith.cmpi sgt, %3, %55 : i32
        %57 = scf.if %56 -> (tensor<16x64xbf16>) {
          %58 = arith.constant -2147483648 : i32
          %59 = arith.constant 0 : i32
          %60 = arith.cmpi sgt, %4, %59 : i32
          %61 = arith.select %60, %51, %58 : i1, i32
          %62 = tile.load %5[%61, %45] : !tile.view<192x112xf8E5M2, contiguous = 0, align = 16> -> tensor<16x64xf8E5M2>
          %63 = arith.constant -16 : i32
          %64 = arith.addi %51, %63 : i32
          %65 = tile.load %6[%64, %51] : !tile.view<?x?xf8E4M3FN, align = 16> -> tensor<16x4xf8E4M3FN>
          %66 = tile.dequantize %62 scales(%65 : tensor<16x4xf8E4M3FN>) : tensor<16x64xf8E5M2> -> tensor<16x64xbf16>
          %67 = math.absf %66 : tensor<16x64xbf16>
          %68 = arith.constant dense<1.0> : tensor<16x64xbf16>
          %69 = arith.addf %67, %68 : tensor<16x64xbf16>
          %70 = math.log2 %69 : tensor<16x64xbf16>
          scf.yield %70 : tensor<16x64xbf16>
        } else {
          %71 = tile.gather %7[%51] : (!tile.view<?xbf16>, i32) -> bf16
          %72 = tile.splat %71 : tensor<16x64xbf16>
          scf.yield %72 : tensor<16x64xbf16>
        }
        %73 = arith.extf %57 : tensor<16x64xbf16> to tensor<16x64xf32>
        %74 = tile.reduce %73 max along 1 : tensor<16x64xf32> -> tensor<16x1xf32>
        %75 = arith.truncf %74 : tensor<16x1xf32> to tensor<16x1xbf16>
        %76 = arith.constant 0 : i32
        %77 = tile.gather %8[%76] : (!tile.view<?xi32>, i32) -> i32
        %78 = arith.constant 4 : i32
        %79 = arith.remsi %77, %78 : i32
        %80 = arith.constant 16 : i32
        %81 = arith.muli %79, %80 : i32
        %82 = arith.constant 0 : i32
        %83 = arith.constant 16 : i32
        %84 = scf.for %85 = %82 to %81 step %83 iter_args(%86 = %75) -> (tensor<16x1xbf16>) : i32 {
          scf.yield %86 : tensor<16x1xbf16>
        }
        %87 = arith.constant 0 : i32
        %88 = arith.constant 16 : i32
        %89 = arith.muli %9, %88 : i32
        %90 = arith.addi %87, %89 : i32
        %91 = tile.permute %10 [1, 0] : !tile.view<?x?xbf16>
        %92 = tile.load %91[%44, %90] : !tile.view<?x?xbf16, contiguous = 0> -> tensor<16x1xbf16>
        %93 = arith.constant dense<0.0> : tensor<16x1xbf16>
        %94 = arith.cmpf ogt, %92, %93 : tensor<16x1xbf16>
        %95 = arith.select %94, %84, %92 : tensor<16x1xi1>, tensor<16x1xbf16>
        %96 = arith.extf %95 : tensor<16x1xbf16> to tensor<16x1xf32>
        %97 = arith.truncf %96 : tensor<16x1xf32> to tensor<16x1xf16>
        %98 = arith.extf %97 : tensor<16x1xf16> to tensor<16x1xf32>
        %99 = tile.reduce %98 max along 0 : tensor<16x1xf32> -> tensor<1x1xf32>
        %100 = arith.truncf %99 : tensor<1x1xf32> to tensor<1x1xf16>
        %101 = tile.load %11[%44, %51] : !tile.view<?x?xf16, align = 16> -> tensor<1x1xf16>
        %102 = tile.insert %100 into %101 [0, 0] : tensor<1x1xf16> into tensor<1x1xf16>
        %103 = tile.item %102 : tensor<1x1xf16>
        %104 = tile.splat %103 : tensor<64x32xf16>
        %105 = tile.load %12[%51, %44] : !tile.view<?x?xf16, align = 16> -> tensor<64x32xf16>
        %106 = arith.minnumf %105, %104 : tensor<64x32xf16>
        %107 = tile.mma %54, %106, %52 : tensor<32x64xf16>, tensor<64x32xf16>, tensor<32x32xf32>
        %108 = tile.atomic exchange %107, %13[%44, %45] : tensor<32x32xf32>, !tile.view<160x64xf32>
        %109 = arith.addi %51, %48 : i32
        %110 = arith.cmpi slt, %109, %40 : i32
        %111 = arith.constant 7 : i32
        %112 = arith.cmpi slt, %14, %111 : i32
        %53 = arith.andi %110, %112 : i1
        scf.condition(%53) %109, %107 : i32, tensor<32x32xf32>
      } do {
      ^bb0(%113: i32, %114: tensor<32x32xf32>):
        scf.yield %113, %114 : i32, tensor<32x32xf32>
      }
      %115 = tile.load %15[%44, %44] : !tile.view<?x?xf32> -> tensor<32x1xf32>
      %116 = tile.broadcast %115 : tensor<32x1xf32> -> tensor<32x32xf32>
      %117 = arith.mulf %50, %116 : tensor<32x32xf32>
      tile.store %117, %43[%44, %45] : tensor<32x32xf32>, !tile.view<?x?xf32, contiguous = 0>
      %118 = arith.truncf %115 : tensor<32x1xf32> to tensor<32x1xf16>
      %119 = arith.constant 0 : i32
      %120 = tile.load %16[%119] : !tile.view<?xf16, align = 16> -> tensor<1x32xf16>
      %121 = tile.load %12[%45, %44] : !tile.view<?x?xf16, align = 16> -> tensor<1x32xf16>
      %122 = tile.insert %120 into %121 [0, 0] : tensor<1x32xf16> into tensor<1x32xf16>
      %123 = tile.transpose %122 : tensor<1x32xf16> -> tensor<32x1xf16>
      %124 = arith.minimumf %118, %123 : tensor<32x1xf16>
      %125 = arith.constant 32 : i32
      %126 = arith.divsi %45, %125 : i32
      %127 = arith.constant 1 : i32
      %128 = arith.muli %126, %127 : i32
      %129 = tile.load %17[%44, %128] : !tile.view<160x2xf16> -> tensor<32x1xf16>
      %130 = arith.mulf %129, %124 : tensor<32x1xf16>
      tile.store %130, %17[%44, %128] : tensor<32x1xf16>, !tile.view<160x2xf16>
    }
  }
  %131 = tile.dim %18, 0 : !tile.view<?xi16>
  %132 = tile.dim %19, 0 : !tile.view<?xi16>
  %133 = tile.dim %21, 0 : !tile.view<?xi16>
  %134 = tile.dim %29, 0 : !tile.view<?xi16>
  %135 = arith.constant 240 : i32
  %136 = arith.constant 48 : i32
  %137 = tile.alloc(%135, %136) : !tile.view<?x?xf16, contiguous = 0, align = 16>
  %138 = arith.constant 235 : i32
  %139 = arith.constant 47 : i32
  %140 = tile.alloc(%138, %139) : !tile.view<?x?xi8>
  tile.launch schedule <group = 1> {
    %141 = arith.constant 0 : i32
    %142 = tile.gather %36[%141] : (!tile.view<?xi8>, i32) -> i8
    %143 = tile.splat %142 : tensor<48x48xi8>
    tile.for_tiles (%144, %145) to (%131, %132) step [48, 48] {
      %146 = arith.constant 0 : i32
      %147 = arith.constant 0 : i32
      %148 = tile.load %20[%146, %147] : !tile.view<?x?xf16, contiguous = 0> -> tensor<48x64xf16>
      %149 = arith.constant dense<0.0> : tensor<48x48xf32>
      %150 = tile.softmax_start : !tile.softmax<48>
      %151 = arith.constant 0 : i32
      %152 = arith.constant 32 : i32
      %153 = tile.extract %148 [0, 0] : tensor<48x64xf16> -> tensor<48x32xf16>
      %154 = arith.extf %153 : tensor<48x32xf16> to tensor<48x32xf32>
      %155 = arith.constant 1 : i32
      %156 = arith.addi %145, %155 : i32
      %157 = tile.load %31[%145, %156] : !tile.view<?x?xf32, align = 16> -> tensor<48x1xf32>
      %158, %159 = scf.for %160 = %151 to %133 step %152 iter_args(%161 = %149, %162 = %150) -> (tensor<48x48xf32>, !tile.softmax<48>) : i32 {
        %163 = arith.constant 0 : i32
        %164 = tile.load %17[%163, %160] : !tile.view<160x2xf16> -> tensor<64x32xf16>
        %165 = arith.constant dense<0.0> : tensor<48x32xf32>
        %166 = tile.mma %148, %164, %165 : tensor<48x64xf16>, tensor<64x32xf16>, tensor<48x32xf32>
        %167 = tile.gather %22[%160] : (!tile.view<?xi32>, i32) -> i32
        %168 = arith.constant 1 : i32
        %169 = arith.muli %167, %168 : i32
        %170 = arith.addi %145, %169 : i32
        %171 = tile.load %23[%170, %160] : !tile.view<96x48xf32, align = 16> -> tensor<2x32xf32>
        %172 = tile.load %24[%160, %144] : !tile.view<?x?xf32, align = 16> -> tensor<2x32xf32>
        %173 = arith.addf %171, %172 : tensor<2x32xf32>
        %174 = arith.constant 0 : i32
        %175 = tile.gather %25[%174] : (!tile.view<?xi32>, i32) -> i32
        %176 = arith.constant 16 : i32
        %177 = arith.muli %175, %176 : i32
        %178 = arith.addi %160, %177 : i32
        %179 = arith.constant 32 : i32
        %180 = arith.addi %160, %179 : i32
        %181 = tile.load %26[%178, %180] : !tile.view<?x?xf32, align = 16> -> tensor<32x32xf32>
        %182 = tile.insert %173 into %181 [30, 0] : tensor<2x32xf32> into tensor<32x32xf32>
        %183 = tile.load %27[%160, %145] : !tile.view<48x64xf32> -> tensor<32x32xf32>
        %184 = tile.concat %182, %183 : tensor<32x32xf32> -> tensor<32x64xf32>
        %185 = tile.load %28[%145, %160] : !tile.view<71x92xf32, contiguous = 0> -> tensor<32x64xf32>
        %186 = arith.constant 14 : i32
        %187 = arith.cmpi sgt, %160, %186 : i32
        %188 = arith.select %187, %184, %185 : i1, tensor<32x64xf32>
        %189 = tile.extract %188 [24, 0] : tensor<32x64xf32> -> tensor<8x64xf32>
        %190 = tile.reduce %189 add along 1 : tensor<8x64xf32> -> tensor<8x1xf32>
        %191 = math.floor %190 : tensor<8x1xf32>
        %192 = tile.insert %191 into %154 [0, 31] : tensor<8x1xf32> into tensor<48x32xf32>
        %193 = arith.maxnumf %192, %166 : tensor<48x32xf32>
        %194 = arith.constant 1 : i32
        %195 = arith.constant 64 : i32
        %196, %197 = scf.for %198 = %194 to %134 step %195 iter_args(%199 = %193, %200 = %193) -> (tensor<48x32xf32>, tensor<48x32xf32>) : i32 {
          %201 = tile.splat %30 : tensor<48x64xf16>
          %202 = tile.mma %201, %164, %199 : tensor<48x64xf16>, tensor<64x32xf16>, tensor<48x32xf32>
          %203 = tile.broadcast %157 : tensor<48x1xf32> -> tensor<48x32xf32>
          %204 = arith.addf %200, %203 : tensor<48x32xf32>
          %205 = tile.iota 1 : tensor<48x64xi32>
          %206 = arith.constant 37 : i32
          %207 = arith.remsi %145, %206 : i32
          %208 = tile.splat %207 : tensor<48x64xi32>
          %209 = arith.addi %205, %208 : tensor<48x64xi32>
          %210 = tile.gather %32[%209] : (!tile.view<?xf16>, tensor<48x64xi32>) -> tensor<48x64xf16>
          %211 = tile.permute %33 [1, 0] : !tile.view<?x?xf16, align = 16>
          %212 = tile.load %211[%145, %198] : !tile.view<?x?xf16, contiguous = 0, align = 16> -> tensor<64x32xf16>
          %213 = tile.mma %210, %212, %204 : tensor<48x64xf16>, tensor<64x32xf16>, tensor<48x32xf32>
          %214 = tile.load %34[%198, %160] : !tile.view<255x60xf16, contiguous = 0> -> tensor<64x32xf16>
          %215 = tile.mma %201, %214, %213 : tensor<48x64xf16>, tensor<64x32xf16>, tensor<48x32xf32>
          scf.yield %202, %215 : tensor<48x32xf32>, tensor<48x32xf32>
        }
        %216 = arith.mulf %196, %197 : tensor<48x32xf32>
        %217 = tile.scan %216 along 1 segment 4 exclusive : (tensor<48x32xf32>) -> (tensor<48x32xf32>) { ^bb0(%l0: f32, %r0: f32): %s = arith.addf %l0, %r0 : f32 tile.yield %s : f32 }
        %218, %219, %220 = tile.softmax_step %217, %162 : tensor<48x32xf32>, !tile.softmax<48>
        %221 = tile.softmax_rescale %161, %220 : tensor<48x48xf32>, tensor<48x1xf32>
        %222 = tile.load %35[%144, %145] : !tile.view<?x?xbf16, align = 16> -> tensor<32x48xbf16>
        %223 = arith.truncf %218 : tensor<48x32xf32> to tensor<48x32xbf16>
        %224 = tile.mma %223, %222, %221 : tensor<48x32xbf16>, tensor<32x48xbf16>, tensor<48x48xf32>
        scf.yield %224, %219 : tensor<48x48xf32>, !tile.softmax<48>
      }
      %225, %226 = tile.softmax_finish %158, %159 : tensor<48x48xf32>, !tile.softmax<48>
      %227 = arith.truncf %225 : tensor<48x48xf32> to tensor<48x48xf16>
      tile.store %227, %137[%144, %145] : tensor<48x48xf16>, !tile.view<?x?xf16, contiguous = 0, align = 16>
      %228 = arith.constant dense<96.0> : tensor<48x48xf32>
      %229 = arith.minnumf %225, %228 : tensor<48x48xf32>
      %230 = arith.constant dense<-96.0> : tensor<48x48xf32>
      %231 = arith.maxnumf %229, %230 : tensor<48x48xf32>
      %232 = arith.fptosi %231 : tensor<48x48xf32> to tensor<48x48xi8>
      %233 = tile.alloc : !tile.view<48x48xi8, shared, contiguous = 1>
      %234 = arith.constant 0 : i32
      %235 = arith.constant 0 : i32
      %236 = arith.constant -16 : i32
      %237 = arith.addi %144, %236 : i32
      %238 = tile.load %37[%144, %237] : !tile.view<?x?xi8, contiguous = 0, align = 16> -> tensor<48x48xi8>
      %239 = arith.xori %143, %238 : tensor<48x48xi8>
      tile.store %239, %233[%234, %235] : tensor<48x48xi8>, !tile.view<48x48xi8, shared, contiguous = 1>
      %240 = tile.load %233[%234, %235] : !tile.view<48x48xi8, shared, contiguous = 1> -> tensor<48x48xi8>
      %241 = arith.addi %232, %240 : tensor<48x48xi8>
      tile.store %241, %140[%144, %145] : tensor<48x48xi8>, !tile.view<?x?xi8>
    }
  }
  return %43, %137, %140 : !tile.view<?x?xf32, contiguous = 0>, !tile.view<?x?xf16, contiguous = 0, align = 16>, !tile.view<?x?xi8>
}
