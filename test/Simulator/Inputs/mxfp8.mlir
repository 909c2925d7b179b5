!values = tensor<?x?xf8E4M3FN>
!atoms = tensor<?x?x512xf8E8M0FNU>

func.func @mxfp8(%a: !values, %b: !values, %a_scale: !atoms, %b_scale: !atoms) -> tensor<?x?xf32> {
  %c = tile.scaled_matmul %a, %b
      a_scale(%a_scale : !atoms) block [1, 32] b_scale(%b_scale : !atoms) block [1, 32]
      : !values, !values -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}
