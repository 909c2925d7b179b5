// Forward and backward in one function, against the reference interpreter.

// RUN: %check %s --entry variants --target '{sm_100a|sm_90a|gfx1201}' --define 'D=48'
// RUN: %check %s --entry derivatives --target gfx1201 --define 'D=32'
// RUN: %if full %{ %check %s --entry '{variants|derivatives}' --target '{sm_80|gfx1100|gfx942}' --define 'D=20' %}

!q = tensor<1x2x150x64xf16>
!k = tensor<1x1x170x64xf16>
!v = tensor<1x1x170x${D}xf16>
!out = tensor<1x2x150x${D}xf16>
!rows = tensor<1x2x150xf32>
!sinks = tensor<2xf32>
!table = tensor<170xf32>

func.func @variants(%q: !q, %k: !k, %v: !v, %sinks: !sinks, %out_gradient: !out,
                    %lse_gradient: !rows) -> (!q, !k, !v, !sinks) {
  %seed = arith.constant dense<-1234567890123> : tensor<1xi64>
  %out, %lse = tile.attention %q, %k, %v sinks %sinks dropout_seed %seed
      {causal, window = 90, softcap = 4.0 : f32, dropout = 0.3 : f32}
      : (!q, !k, !v, !sinks, tensor<1xi64>) -> (!out, !rows)
  %gradients:4 = tile.attention_backward %out, %lse, %out_gradient lse_gradient %lse_gradient
      : (!out, !rows, !out, !rows) -> (!q, !k, !v, !sinks) {
    %forward = tile.attention %q, %k, %v sinks %sinks dropout_seed %seed
        {causal, window = 90, softcap = 4.0 : f32, dropout = 0.3 : f32}
        : (!q, !k, !v, !sinks, tensor<1xi64>) -> !out
    tile.yield %forward : !out
  }
  return %gradients#0, %gradients#1, %gradients#2, %gradients#3 : !q, !k, !v, !sinks
}

// The score_mod has every op with a derivative. `out` and `lse` are arbitrary.
func.func @derivatives(%q: !q, %k: !k, %v: !v, %table: !table, %out: !out, %out_gradient: !out)
    -> (!q, !k, !v, !table) {
  %lse = arith.constant dense<16.0> : !rows
  %gradients:4 = tile.attention_backward %out, %lse, %out_gradient captured %table
      : (!out, !rows, !out, !table) -> (!q, !k, !v, !table) {
    %forward = tile.attention %q, %k, %v : (!q, !k, !v) -> !out
        score_mod {
        ^bb0(%score: f32, %batch: i32, %head: i32, %query: i32, %key: i32):
          %one = arith.constant 1.0 : f32
          %index = arith.index_cast %key : i32 to index
          %read = tensor.extract %table[%index] : !table
          %x = math.tanh %score : f32
          %y = math.erf %read : f32
          %sin = math.sin %x : f32
          %cos = math.cos %y : f32
          %exp = math.exp %sin : f32
          %exp2 = math.exp2 %cos : f32
          %expm1 = math.expm1 %x : f32
          %log = math.log %exp2 : f32
          %log2 = math.log2 %exp : f32
          %log1p = math.log1p %exp : f32
          %sqrt = math.sqrt %log1p : f32
          %rsqrt = math.rsqrt %exp2 : f32
          %pow = math.powf %sqrt, %rsqrt : f32
          %quotient = arith.divf %expm1, %exp2 : f32
          %fma = math.fma %log, %log2, %pow : f32
          %negated = arith.negf %quotient : f32
          %magnitude = math.absf %y : f32
          %signed = math.copysign %y, %one : f32
          %remainder = arith.remf %magnitude, %exp2 : f32
          %max = arith.maximumf %read, %one : f32
          %min = arith.minnumf %max, %signed : f32
          %is_before = arith.cmpi slt, %query, %key : i32
          %selected = arith.select %is_before, %min, %remainder : f32
          %product = arith.mulf %selected, %negated : f32
          %difference = arith.subf %fma, %product : f32
          %sum = arith.addf %difference, %max : f32
          tile.yield %sum : f32
        }
    tile.yield %forward : !out
  }
  return %gradients#0, %gradients#1, %gradients#2, %gradients#3 : !q, !k, !v, !table
}
