// RUN: kernel-opt %s --split-input-file --verify-diagnostics --tile-expand-derivatives

func.func @argument_type(%x: f32) {
  // expected-error @+1 {{region must take one 'f32', but takes ('f16')}}
  %slope = tile.derivative at %x : f32 times %x {
  ^bb0(%argument: f16):
    tile.yield %x : f32
  }
  return
}

// -----

func.func @result_type(%x: f32, %half: f16) {
  // expected-error @+1 {{region must end in a 'tile.yield' of one f32}}
  %slope = tile.derivative at %x : f32 times %x {
  ^bb0(%argument: f32):
    tile.yield %half : f16
  }
  return
}

// -----

func.func @read(%x: f32, %table: tensor<f32>) {
  %slope = tile.derivative at %x : f32 times %x {
  ^bb0(%argument: f32):
    // expected-error @+1 {{cannot be in a 'tile.derivative', which takes 'arith' and 'math' ops}}
    %element = tensor.extract %table[] : tensor<f32>
    tile.yield %element : f32
  }
  return
}

// -----

func.func @bitcast(%x: f32) -> tensor<4xf32> {
  %slope = tile.derivative at %x : f32 times %x {
  ^bb0(%argument: f32):
    // expected-error @+1 {{'arith.bitcast' op has no derivative}}
    %bits = arith.bitcast %argument : f32 to i32
    %number = arith.bitcast %bits : i32 to f32
    tile.yield %number : f32
  }
  %result = tensor.splat %slope : tensor<4xf32>
  return %result : tensor<4xf32>
}
