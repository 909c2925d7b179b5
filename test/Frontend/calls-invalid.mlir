// RUN: kernel-opt %s --tile-set-target=target=sm_80 --tile-prepare-linalg --tile-expand-linalg --split-input-file --verify-diagnostics

func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{calls 'f' recursively, so it cannot be inlined}}
  %y = call @f(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func private @external(tensor<8xf32>) -> tensor<8xf32>
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{calls 'external', which must have a body of one block}}
  %y = call @external(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
