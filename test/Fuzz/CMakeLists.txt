# Every build compiles these, so that they stay current; only a sanitized one links them.
function(tilecore_fuzzer name)
  cmake_parse_arguments(ARG "MLIR" "" "LINK" ${ARGN})
  tilecore_library(${name}Fuzzer ${name}Fuzzer.cpp ${ARGN})
  if(NOT TILECORE_SANITIZE)
    return()
  endif()
  string(TOLOWER fuzz-${name} program)
  add_executable(${program} $<TARGET_OBJECTS:TileCore${name}Fuzzer>)
  target_link_libraries(${program} PRIVATE ${ARG_LINK})
  target_link_options(${program} PRIVATE -fsanitize=fuzzer -static-libsan)
  add_dependencies(fuzzers ${program})
endfunction()

if(TILECORE_SANITIZE)
  add_custom_target(fuzzers)
  # Only these libraries report their coverage, which costs time.
  foreach(library Dialect Layout Runtime Simulator)
    target_compile_options(TileCore${library} PRIVATE
                           -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endforeach()
endif()

tilecore_fuzzer(Launch LINK TileCoreRuntime)
tilecore_fuzzer(Layout MLIR LINK TileCoreDialect)
tilecore_fuzzer(Manifest LINK TileCoreRuntime)
tilecore_fuzzer(Ptx LINK TileCoreSimulator TileCoreRuntime)
