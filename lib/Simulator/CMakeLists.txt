# Never link the compiler's layout or target code here: one misreading of the
# ISA would then pass twice.
tilecore_library(Simulator
  Amdgpu/Arithmetic.cpp
  Amdgpu/Intrinsics.cpp
  Amdgpu/LoadStore.cpp
  Amdgpu/Matrix.cpp
  Amdgpu/Module.cpp
  Amdgpu/Translator.cpp
  Amdgpu/Values.cpp
  Amdgpu/Wave.cpp
  Amdgpu/WideInteger.cpp
  Engine/Assertion.cpp
  Engine/Barrier.cpp
  Engine/Block.cpp
  Engine/Cluster.cpp
  Engine/FloatArithmetic.cpp
  Engine/Footprint.cpp
  Engine/GlobalAccess.cpp
  Engine/GlobalMemory.cpp
  Engine/GlobalShadow.cpp
  Engine/GridClock.cpp
  Engine/IntegerArithmetic.cpp
  Engine/Launch.cpp
  Engine/Matmul.cpp
  Engine/Mbarrier.cpp
  Engine/Memory.cpp
  Engine/Numbers.cpp
  Engine/Ordering.cpp
  Engine/Program.cpp
  Engine/Releases.cpp
  Engine/ReportLog.cpp
  Engine/Shadow.cpp
  Engine/Statistics.cpp
  Engine/WaitCounters.cpp
  Engine/Warp.cpp
  Engine/WgmmaRegisters.cpp
  Ptx/AssertFail.cpp
  Ptx/AsyncCopy.cpp
  Ptx/BulkCopy.cpp
  Ptx/Comparison.cpp
  Ptx/Float.cpp
  Ptx/Fragments.cpp
  Ptx/InstructionDescriptor.cpp
  Ptx/Integer.cpp
  Ptx/Kernel.cpp
  Ptx/LaunchControl.cpp
  Ptx/Lexer.cpp
  Ptx/LoadStore.cpp
  Ptx/Mma.cpp
  Ptx/Module.cpp
  Ptx/Scopes.cpp
  Ptx/SharedMatrix.cpp
  Ptx/SpecialRegisters.cpp
  Ptx/Statement.cpp
  Ptx/Sync.cpp
  Ptx/Tcgen05.cpp
  Ptx/Tcgen05Mma.cpp
  Ptx/TensorMap.cpp
  Ptx/TensorMemory.cpp
  Ptx/WarpExchange.cpp
  Ptx/Wgmma.cpp
  Ptx/Wmma.cpp
  Simulator.cpp
  LINK TileCoreLLVM)
target_include_directories(TileCoreSimulator PRIVATE .)
# Results must not depend on whether the host fuses multiplies and adds.
target_compile_options(TileCoreSimulator PRIVATE -ffp-contract=off)
