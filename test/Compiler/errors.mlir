// The errors that kernel-compile reports outside of the passes.

// DEFINE: %{expect-error} = not kernel-compile %s --target sm_90a 2>> %t
// RUN: rm -f %t

// RUN: %{expect-error}
// CHECK: error: name one of these as the entry: empty, floats_on_the_host,
// RUN: %{expect-error} --entry hidden
// CHECK: error: there is no function 'hidden'
// RUN: echo > %t.mlir
// RUN: not kernel-compile %t.mlir --target sm_90a 2>> %t
// CHECK: error: there is no public function to compile
// RUN: not kernel-compile %t.missing --target sm_90a 2>> %t
// CHECK: error: cannot open input file
// RUN: %{expect-error} --entry empty -o %t.missing/out.ptx
// CHECK: error: cannot write
// RUN: %{expect-error} --entry empty --options depth=3
// CHECK: error: cannot parse the options 'depth=3'; expected tile=M,N,K
// RUN: %{expect-error} --entry empty --options tile=64,64
// CHECK: error: the option 'tile' takes M,N,K
// RUN: env TILECORE_PTXAS=%t.missing %{expect-error} --entry empty --emit binary -o %t.cubin
// CHECK: error: ptxas failed
func.func @empty() {
  tile.launch {
  }
  return
}

func.func private @hidden() {
  return
}

// RUN: %{expect-error} --entry floats_on_the_host
func.func @floats_on_the_host(%x: f32) -> !tile.view<?xf32> {
  // CHECK: [[@LINE+1]]:{{.*}} error: 'arith.fptoui' op cannot run on the host
  %n = arith.fptoui %x : f32 to i32
  %0 = tile.alloc(%n) : !tile.view<?xf32>
  return %0 : !tile.view<?xf32>
}

// RUN: %{expect-error} --entry returns_an_argument
func.func @returns_an_argument(%x: !tile.view<8xf32>) -> !tile.view<8xf32> {
  // CHECK: [[@LINE+1]]:{{.*}} error: 'func.return' op must return distinct results of 'tile.alloc'
  return %x : !tile.view<8xf32>
}

// RUN: FileCheck %s < %t
