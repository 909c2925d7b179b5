# Rejects an unsupported C++ compiler. Also runs as a script, before anything is installed:
#
#   cmake -DCMAKE_CXX_COMPILER=g++ -P cmake/CheckCompiler.cmake

cmake_minimum_required(VERSION 4.4)

block()
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} ${CMAKE_CXX_COMPILER_ARG1}
                          -x c++ -include cstddef -E -dM /dev/null
                  OUTPUT_VARIABLE macros ERROR_QUIET)
  set(found "not a working C++ compiler with libstdc++")
  if(macros MATCHES "#define _GLIBCXX_RELEASE ([0-9]+)")
    set(gcc_version ${CMAKE_MATCH_1})
    set(found "GCC ${gcc_version}")
    if(macros MATCHES "#define __clang_major__ ([0-9]+)")
      set(clang_version ${CMAKE_MATCH_1})
      set(found "clang ${clang_version} with the libstdc++ of GCC ${gcc_version}")
    endif()
  endif()
  if(NOT gcc_version GREATER_EQUAL 16 OR clang_version LESS 22)
    message(FATAL_ERROR "TileCore requires GCC 16 or later, or clang 22 or later with the "
                        "libstdc++ of GCC 16, but '${CMAKE_CXX_COMPILER}' is ${found}. "
                        "Set CC and CXX to a supported compiler.")
  endif()
endblock()
