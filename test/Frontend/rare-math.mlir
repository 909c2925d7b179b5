// RUN: %check %s --target gfx1100

!x = tensor<?xf32>
func.func @rare(%x: !x, %low: !x) -> (!x, !x, !x, !x) {
  %cosh = math.cosh %x : !x
  %round = math.round %x : !x
  %tan = math.tan %x : !x
  %high = math.absf %low : !x
  %clamped = math.clampf %x to [%low, %high] : !x
  return %cosh, %round, %tan, %clamped : !x, !x, !x, !x
}
