// Each diagnostic names the operand or result, and prints its actual value.
// RUN: kernel-opt %s --tile-set-target=target=sm_80 --tile-expand-linalg --split-input-file --verify-diagnostics

// expected-error @below {{result #0 has tile.writes = 0 : i64, but its type 'tensor<4xf32>' must equal that argument's type 'tensor<8xf32>'}}
func.func @f(%x: tensor<8xf32>, %y: tensor<4xf32>) -> (tensor<4xf32> {tile.writes = 0}) {
  return %y : tensor<4xf32>
}

// -----

// expected-error @below {{result #1 has tile.writes = 0 : i64, but an earlier result already writes that argument}}
func.func @f(%x: tensor<8xf32>) -> (tensor<8xf32> {tile.writes = 0}, tensor<8xf32> {tile.writes = 0}) {
  return %x, %x : tensor<8xf32>, tensor<8xf32>
}

// -----

func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32> {tile.writes = 0}) {
  // expected-error @below {{operand #0 must have the same sizes as argument #0, which it overwrites}}
  return %y : tensor<?xf32>
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{result #0 has type 'tensor<1073741824x1073741824xf32>', but must have at most 2^48 elements}}
  %0 = tensor.empty() : tensor<1073741824x1073741824xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{result #0 has type 'tensor<8xi4>', but its element type must be f64, f32}}
  %0 = arith.fptosi %x : tensor<8xf32> to tensor<8xi4>
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %offsets: tensor<index>) -> tensor<2xf32> {
  %offset = tensor.extract %offsets[] : tensor<index>
  // expected-error @below {{offset of dimension 0 depends on tensor elements}}
  %0 = tensor.extract_slice %x[%offset] [2] [1] : tensor<8xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @f() -> tensor<2xf32> {
  // expected-error @below {{but is another kind of attribute of type 'tensor<2xf32>'}}
  %0 = arith.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return %0 : tensor<2xf32>
}
