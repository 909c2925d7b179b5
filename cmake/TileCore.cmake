# Finds MLIR and defines the helpers that the other CMake files use.

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "TileCore requires MLIR 22, but ${MLIR_DIR} contains ${LLVM_PACKAGE_VERSION}")
endif()
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
# ccache cannot cache the users of a precompiled header without these.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>"
                    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
# -B selects the lld that came with LLVM.
add_link_options(-B${LLVM_TOOLS_BINARY_DIR} -fuse-ld=lld LINKER:--gc-sections)
if(TILECORE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -gline-tables-only)
  # The shared libraries need the run-time library too.
  add_link_options(${sanitizers} -shared-libsan)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
                  OUTPUT_VARIABLE CMAKE_BUILD_RPATH OUTPUT_STRIP_TRAILING_WHITESPACE)
  # Python loads such libraries only if the run-time library came first, and libstdc++ with it for
  # exceptions. Python itself leaks.
  set(TILECORE_SANITIZER_ENVIRONMENT LSAN_OPTIONS=detect_leaks=0
      LD_PRELOAD=${CMAKE_BUILD_RPATH}/libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so:libstdc++.so.6)
endif()
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# The tools link LLVM and MLIR statically: they start in 3 ms instead of 24 and
# run on machines that have no LLVM. Debian's CMake targets would pull in the
# shared library, so the archives are named directly; lld needs no order.
# A target with the property TILECORE_USES_HOST_MLIR gets none of them, and the
# installed package leaves the choice to TileCoreConfig.cmake.
function(tilecore_link_upstream target)
  set(links_archives "$<NOT:$<BOOL:$<TARGET_PROPERTY:TILECORE_USES_HOST_MLIR>>>")
  target_link_libraries(${target} INTERFACE "$<BUILD_INTERFACE:$<${links_archives}:${ARGN}>>")
endfunction()

file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libLLVM*.a)
add_library(TileCoreLLVM INTERFACE)
tilecore_link_upstream(TileCoreLLVM ${llvm_archives} z zstd)
target_link_libraries(TileCoreLLVM INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB mlir_archives ${MLIR_INSTALL_PREFIX}/lib/libMLIR*.a)
add_library(TileCoreMLIR INTERFACE)
tilecore_link_upstream(TileCoreMLIR ${mlir_archives})
target_link_libraries(TileCoreMLIR INTERFACE TileCoreLLVM)

# One precompiled header serves every target that includes MLIR.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(TileCorePrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
# They are named without a directory, so that ccache can share objects between checkouts.
target_precompile_headers(TileCorePrecompiled PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <llvm/ADT/TypeSwitch.h>
  <tilecore/Dialect/TileDialect.h>)
add_dependencies(TileCorePrecompiled TileCoreGenerated)
# ccache would hash the previous precompiled header in place of the headers themselves.
set_property(TARGET TileCorePrecompiled PROPERTY CXX_COMPILER_LAUNCHER
             ${PROJECT_SOURCE_DIR}/cmake/remove-output.sh ${CMAKE_CXX_COMPILER_LAUNCHER})

# tilecore_link_standalone(target) lets a program or shared library run on systems whose C++
# library is older than the build's. No C++ object or exception may cross its boundary.
function(tilecore_link_standalone target)
  if(NOT TILECORE_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endfunction()

# tilecore_tool(name library) defines a program from name.cpp.
function(tilecore_tool name library)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  tilecore_link_standalone(${name})
  target_precompile_headers(${name} REUSE_FROM TileCorePrecompiled)
  # The precompiled header was built as for a library.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
endfunction()

# tilecore_library(Name SOURCES... [MLIR] [LINK targets...]) defines TileCore<Name>.
function(tilecore_library name)
  cmake_parse_arguments(ARG "MLIR" "" "LINK" ${ARGN})
  add_library(TileCore${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(TileCore${name} PUBLIC ${ARG_LINK})
  if(ARG_MLIR)
    target_link_libraries(TileCore${name} PUBLIC TileCoreMLIR)
    target_precompile_headers(TileCore${name} REUSE_FROM TileCorePrecompiled)
    add_dependencies(TileCore${name} TileCoreGenerated)
  endif()
endfunction()
