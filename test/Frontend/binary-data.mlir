// RUN: kernel-compile %s --target sm_90a --emit code -o %t.ptx --manifest %t.json --data %t.bin
// RUN: FileCheck %s < %t.json
// RUN: %python -c "import sys; assert open(sys.argv[1], 'rb').read() == bytes(range(1, 7))" %t.bin
// RUN: not kernel-compile %s --target sm_90a --data %t.bin 2>&1 | FileCheck %s --check-prefix=ERROR

// CHECK: "data": [6]
// ERROR: --data needs --manifest or --emit dispatch
func.func @f(%x: tensor<6xi8>) -> tensor<6xi8> {
  %weights = arith.constant dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi8>
  %y = arith.muli %x, %weights : tensor<6xi8>
  return %y : tensor<6xi8>
}
