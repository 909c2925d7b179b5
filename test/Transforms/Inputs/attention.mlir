!heads = tensor<1x1x256x128xf16>

func.func @attention(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %out = tile.attention %q, %k, %v : (!heads, !heads, !heads) -> (!heads)
  return %out : !heads
}
