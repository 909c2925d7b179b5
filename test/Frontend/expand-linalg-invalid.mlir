// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-expand-linalg --split-input-file --verify-diagnostics

#row = affine_map<(i, j) -> (i)>
#each = affine_map<(i, j) -> (i, j)>
!acc = tensor<64x64xf32>
func.func @f(%a: !acc, %c: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{must write each element of result #0 once, but its indexing map is '(d0, d1) -> (d0)'}}
  %0 = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "parallel"]}
      ins(%a : !acc) outs(%c : tensor<64xf32>) {
  ^bb0(%x: f32, %old: f32):
    linalg.yield %x : f32
  } -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

#each = affine_map<(i, j) -> (i, j)>
!acc = tensor<64x64xf32>
func.func @f(%c: !acc) -> !acc {
  %0 = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
      outs(%c : !acc) {
  ^bb0(%old: f32):
    // expected-error @below {{is not supported in the body of a linalg op}}
    %x = math.atan %old : f32
    linalg.yield %x : f32
  } -> !acc
  return %0 : !acc
}

// -----

!acc = tensor<64x64xf32>
func.func @f(%c: !acc, %dim: index) -> !acc {
  // expected-error @below {{index must be a constant in [0, 2), but is dynamic}}
  %0 = tensor.dim %c, %dim : !acc
  return %c : !acc
}

// -----

func.func @f() -> tensor<2xf32> {
  // expected-error @below {{needs a resource of 8 bytes, but the file has 0}}
  %0 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

!acc = tensor<64x64xf32>
func.func @f(%c: !acc, %x: f32, %i: index) -> !acc {
  // expected-error @below {{'tensor.insert' op is not supported at the tensor level}}
  %0 = tensor.insert %x into %c[%i, %i] : !acc
  return %0 : !acc
}

// -----

func.func @f(%x: tensor<8xf32>, %step: index) -> tensor<2xf32> {
  // expected-error @below {{stride of dimension 0 must be a positive constant, but is dynamic}}
  %0 = tensor.extract_slice %x[0] [2] [%step] : tensor<8xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @f(%count: tensor<index>) -> tensor<?xf32> {
  %size = tensor.extract %count[] : tensor<index>
  // expected-error @below {{dimension 0 of result #0 depends on tensor elements or on an op that the host lacks}}
  %0 = tensor.empty(%size) : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @f(%x: f32) -> tensor<2xf32> {
  // expected-error @below {{has 2 elements, but must have 1 unless}}
  %0 = tensor.from_elements %x, %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{result #0 has type 'tensor<2000000000xf32>', but dimension 0 must be at most 2^30}}
  %0 = tensor.empty() : tensor<2000000000xf32>
  return
}

// -----

// expected-error @below {{result #0 has tile.writes = 1 : i64, but it must be an argument index in [0, 1)}}
func.func @f(%x: tensor<8xf32>) -> (tensor<8xf32> {tile.writes = 1}) {
  return %x : tensor<8xf32>
}

// -----

// expected-error @below {{argument #0: expected a ranked tensor with no encoding, but has type 'tensor<*xf32>'}}
func.func @f(%x: tensor<*xf32>) {
  return
}

// -----

// expected-error @below {{a view's element type must be f32}}
func.func @f(%x: tensor<8xf80>) {
  return
}

// -----

// expected-error @below {{must have one block, but has 2}}
func.func @f(%x: tensor<8xf32>) {
  cf.br ^end
^end:
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  %0 = tile.attention %x, %x, %x : (!heads, !heads, !heads) -> !heads mask_mod {
  ^bb0(%batch: i32, %head: i32, %query: i32, %key: i32):
    // expected-error @below {{is not supported in a score_mod or mask_mod}}
    %block = tile.id block
    %seen = arith.cmpi ne, %key, %block : i32
    tile.yield %seen : i1
  }
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  %0 = arith.cmpf olt, %x, %x : tensor<8xf32>
  // expected-error @below {{result #0 has type 'tensor<*xi1>', but must be}}
  %1 = tensor.cast %0 : tensor<8xi1> to tensor<*xi1>
  return
}
