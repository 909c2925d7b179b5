// fp8, i8 and tf32 in unscaled matmuls. Their instructions require K-major operands, so
// the others are transposed first.
// DEFINE: %{matmul} = %check %s --options tile=128,64,64 --shapes '136x136 136x136'
// RUN: %{matmul} --target %all --entry fp8 --define 'A=m,k X=f8E4M3FN {B=k,n Y=f8E4M3FN|B=n,k Y=f8E5M2}'
// RUN: %if full %{ %{matmul} --target %all --entry fp8 \
// RUN:   --define 'A=m,k X=f8E4M3FN {B=n,k Y=f8E4M3FN|B=k,n Y=f8E5M2}' %}
// RUN: %{matmul} --target sm_89 --entry fp8 --define 'A=m,k B=n,k X={f8E4M3FN|f8E5M2} Y={f8E4M3FN|f8E5M2}'
// RUN: %if full %{ %{matmul} --target sm_89 --entry fp8 \
// RUN:   --define 'A=m,k B=k,n X={f8E4M3FN|f8E5M2} Y={f8E4M3FN|f8E5M2}' %}
// RUN: %{matmul} --target '{sm_100a|sm_103a|sm_90a|sm_89|sm_80|gfx1100|gfx1201|gfx942}' --entry integers \
// RUN:   --define 'A=k,m B={k,n|n,k} X=f8E5M2 Y=f8E5M2'
// RUN: %check %s --target '{sm_100a|sm_90a|sm_80|gfx942}' --entry rounded --shapes '70x99 99x33' \
// RUN:   --define 'A=m,k B=k,n X=f8E5M2 Y=f8E5M2' --options tile=64,64,16
// TMA rounds an operand that is contiguous along k.
// RUN: %compile %s --target sm_100a --entry rounded --define 'A=m,k B=k,n X=f8E5M2 Y=f8E5M2' \
// RUN:   -o %t --manifest %t.json && FileCheck %s < %t.json
// CHECK: "rounds_to_tf32":true
// With a large tile, a launch first transposes B.
// DEFINE: %{large} = --entry rounded --define 'A=m,k B=k,n X=f8E5M2 Y=f8E5M2' --options tile=128,128,32
// RUN: %check %s --target '{sm_100a|sm_90a}' %{large} --shapes '{136x72 72x136|130x67 67x131}'
// RUN: %check %s --target '{gfx1201|sm_80}' --entry rounded --shapes '8x8 8x8' \
// RUN:   --define 'A=m,k B=k,n X=f8E5M2 Y=f8E5M2' --max-rejected 1 --allow-error 'gfx1201 does not multiply tf32'

#maps = [affine_map<(m, n, k) -> ($A)>, affine_map<(m, n, k) -> ($B)>, affine_map<(m, n, k) -> (m, n)>]

func.func @fp8(%a: tensor<136x136x$X>, %b: tensor<136x136x$Y>) -> tensor<136x136xf32> {
  %start = arith.constant dense<0.5> : tensor<136x136xf32>
  %c = linalg.contract indexing_maps = #maps
      ins(%a, %b : tensor<136x136x$X>, tensor<136x136x$Y>)
      outs(%start : tensor<136x136xf32>) -> tensor<136x136xf32>
  return %c : tensor<136x136xf32>
}

func.func @integers(%a: tensor<136x136xi8>, %b: tensor<136x136xi8>) -> tensor<136x136xi32> {
  %start = arith.constant dense<-7> : tensor<136x136xi32>
  %c = linalg.contract indexing_maps = #maps
      ins(%a, %b : tensor<136x136xi8>, tensor<136x136xi8>)
      outs(%start : tensor<136x136xi32>) -> tensor<136x136xi32>
  return %c : tensor<136x136xi32>
}

func.func @rounded(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x?xf32>
  %n = tensor.dim %b, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%m, %n) : tensor<?x?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  %x = arith.truncf %a : tensor<?x?xf32> to tensor<?x?xtf32>
  %y = arith.truncf %b : tensor<?x?xf32> to tensor<?x?xtf32>
  %c = linalg.matmul ins(%x, %y : tensor<?x?xtf32>, tensor<?x?xtf32>)
                     outs(%start : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}
