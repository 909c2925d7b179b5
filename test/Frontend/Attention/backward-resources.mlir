// No default kernel spills, and ptxas serializes no wgmma.

// REQUIRES: ptxas
// RUN: %compile %s --emit binary -o %t --target '{sm_100a|sm_90a}' --define 'HEAD_DIM=128 MASK=causal' --options aligned=0,1,2,3,5,6,7,8
// RUN: %compile %s --emit binary -o %t --target sm_90a --define 'HEAD_DIM=128 MASK={|causal,window=512}' --options aligned=0,1,2,3,5,6,7,8
// RUN: %if full %{ %compile %s --emit binary -o %t --target %nvidia --define 'HEAD_DIM={64|256} MASK=causal' --options aligned=0,1,2,3,5,6,7,8 %}
// RUN: %compile %s --target %amd --define 'HEAD_DIM={128%if full %{|64|256%}} MASK=causal' --options aligned=0,1,2,3,5,6,7,8 > %t
// RUN: FileCheck %s < %t --implicit-check-not='.private_segment_fixed_size: {{[1-9]}}'
// CHECK: .private_segment_fixed_size: 0

// With tcgen05, the delayed MMA shares its ring slot with the scores' MMA.
// RUN: %compile %s --target sm_100a --define 'HEAD_DIM=128 MASK=causal' --options aligned=0,1,2,3,5,6,7,8 --emit stages \
// RUN:   | FileCheck %s --check-prefix=DELAYED
// DELAYED: tile.wait {{.*}}tile.lookahead = 1

!heads = tensor<?x?x?x${HEAD_DIM}xbf16>
!rows = tensor<?x?x?xf32>

func.func @backward(%q: !heads, %k: !heads, %v: !heads, %out: !heads, %lse: !rows,
                    %out_gradient: !heads) -> (!heads, !heads, !heads) {
  %gradients:3 = tile.attention_backward %out, %lse, %out_gradient
      : (!heads, !rows, !heads) -> (!heads, !heads, !heads) {
    %forward = tile.attention %q, %k, %v {${MASK}} : (!heads, !heads, !heads) -> !heads
    tile.yield %forward : !heads
  }
  return %gradients#0, %gradients#1, %gradients#2 : !heads, !heads, !heads
}
