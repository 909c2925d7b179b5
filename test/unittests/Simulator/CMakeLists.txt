tilecore_unittest(Simulator
  AmdgpuTest.cpp
  Assembler.cpp
  AssertionTest.cpp
  AsyncTest.cpp
  AtomicTest.cpp
  CodeObjectTest.cpp
  ControlTest.cpp
  ConversionTest.cpp
  GlobalRaceTest.cpp
  Kernels.cpp
  MemoryTest.cpp
  PrintfTest.cpp
  ScalarTest.cpp
  TargetTest.cpp
  TensorMemoryTest.cpp
  LINK TileCoreCompiler TileCoreSimulator)
add_dependencies(TileCoreSimulatorTests kernel-compile)
set_property(SOURCE Assembler.cpp PROPERTY COMPILE_DEFINITIONS
             TILECORE_KERNEL_COMPILE="$<TARGET_FILE:kernel-compile>")
