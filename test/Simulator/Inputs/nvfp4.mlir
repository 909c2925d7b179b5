!values = tensor<?x?xi8>
!scales = tensor<?x?xf8E4M3FN>

func.func @nvfp4(%a: !values, %b: !values, %a_scale: !scales, %b_scale: !scales) -> tensor<?x?xf32> {
  %c = tile.scaled_matmul %a, %b
      a_scale(%a_scale : !scales) block [1, 16] b_scale(%b_scale : !scales) block [1, 16]
      : !values, !values -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}
