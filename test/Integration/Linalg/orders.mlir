// Either operand, and the result, may be transposed.

// DEFINE: %{orders} = %check %s --target %all --options tile=128,64,32
// RUN: %{orders} --entry maps --define 'A={m,k|k,m} B={k,n|n,k} C=m,n'
// RUN: %{orders} --entry maps --define 'A=m,k B=k,n C=n,m'
// RUN: %{orders} --entry maps --define 'A=k,m B=n,k C=m,n' --shapes '35x67 21x35 67x21'
// RUN: %{orders} --entry '{transposed_operands|transposed_result}' --define 'A=m,k B=k,n C=m,n'

!in = tensor<?x?xf16>
!out = tensor<?x?xf32>

func.func @maps(%a: !in, %b: !in, %c: !out) -> !out {
  %d = linalg.contract
      indexing_maps = [affine_map<(m, n, k) -> ($A)>, affine_map<(m, n, k) -> ($B)>,
                       affine_map<(m, n, k) -> ($C)>]
      ins(%a, %b : !in, !in) outs(%c : !out) -> !out
  return %d : !out
}

func.func @transposed_operands(%a: tensor<40x136xf16>, %b: tensor<72x40xf16>) -> tensor<136x72xf32> {
  %x0 = tensor.empty() : tensor<136x40xf16>
  %y0 = tensor.empty() : tensor<40x72xf16>
  %x = linalg.transpose ins(%a : tensor<40x136xf16>) outs(%x0 : tensor<136x40xf16>) permutation = [1, 0]
  %y = linalg.transpose ins(%b : tensor<72x40xf16>) outs(%y0 : tensor<40x72xf16>) permutation = [1, 0]
  %zeros = arith.constant dense<0.0> : tensor<136x72xf32>
  %c = linalg.matmul ins(%x, %y : tensor<136x40xf16>, tensor<40x72xf16>)
                     outs(%zeros : tensor<136x72xf32>) -> tensor<136x72xf32>
  return %c : tensor<136x72xf32>
}

func.func @transposed_result(%a: tensor<136x40xf16>, %b: tensor<72x40xf16>) -> tensor<72x136xf32> {
  %zeros = arith.constant dense<0.0> : tensor<136x72xf32>
  %c = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<136x40xf16>, tensor<72x40xf16>)
      outs(%zeros : tensor<136x72xf32>) -> tensor<136x72xf32>
  %empty = tensor.empty() : tensor<72x136xf32>
  %t = linalg.transpose ins(%c : tensor<136x72xf32>) outs(%empty : tensor<72x136xf32>) permutation = [1, 0]
  return %t : tensor<72x136xf32>
}
