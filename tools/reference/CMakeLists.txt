# Not part of `all`, as it writes into the sources.
add_custom_target(TileCoreReference
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${PROJECT_SOURCE_DIR}/docs/reference
          $<TARGET_FILE:llvm-tblgen> ${MLIR_INCLUDE_DIRS}
  VERBATIM)
