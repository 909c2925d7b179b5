tilecore_library(Runner MLIR
  Comparison.cpp
  DeviceOperand.cpp
  Inputs.cpp
  LaunchDump.cpp
  Options.cpp
  RunFunction.cpp
  RunLaunchCase.cpp
  SelectedDevice.cpp
  Timing.cpp
  LINK TileCoreCompiler TileCoreInterpreter TileCoreSimulator)

tilecore_tool(kernel-run TileCoreCompiler)
target_link_libraries(kernel-run PRIVATE TileCoreRunner)
