tilecore_library(Runtime
  BlockCache.cpp
  Bundle.cpp
  CudaGpu.cpp
  DataType.cpp
  Driver.cpp
  DriverGpu.cpp
  Files.cpp
  Function.cpp
  HipGpu.cpp
  HostArray.cpp
  Json.cpp
  LaunchCase.cpp
  LaunchRecorder.cpp
  Manifest.cpp
  ManifestVerifier.cpp
  Npy.cpp
  OperandChecks.cpp
  Overlap.cpp
  Signature.cpp
  LINK ${CMAKE_DL_LIBS} Threads::Threads)
target_link_libraries(TileCoreRuntime PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
if(TILECORE_SANITIZE)
  # The drivers' functions are declared without their headers, in types of the same layout.
  target_compile_options(TileCoreRuntime PRIVATE -fno-sanitize=function)
endif()
