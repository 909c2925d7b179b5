# The rules of `cmake --install`. docs/embedding.md describes the package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/TileCore)

# tilecore_install(Component Names...) exports each TileCore<Name> as TileCore::<Name>.
function(tilecore_install component)
  foreach(name ${ARGN})
    set_target_properties(TileCore${name} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS TileCore${name} EXPORT TileCore${component}Targets
            LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endforeach()
  install(EXPORT TileCore${component}Targets NAMESPACE TileCore:: DESTINATION ${package_dir})
endfunction()

# These need no MLIR, and neither do the tools, which link it statically.
tilecore_install(Runtime Runtime CAPIRuntime)
set_target_properties(tilecore_runtime PROPERTIES EXPORT_NAME CAPIRuntimeShared)
install(TARGETS tilecore_runtime kernel-compile kernel-layout kernel-lsp kernel-opt kernel-run
        EXPORT TileCoreRuntimeTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# TileCoreConfig.cmake links this after the static runtime.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a
                OUTPUT_VARIABLE libstdcxx OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
install(FILES ${libstdcxx} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilecore)

tilecore_install(Compiler LLVM MLIR Layout Target Dialect Analysis Transforms Frontend Conversion
                 Compiler Simulator CAPI Plugin)

set(public_headers
  tilecore-c/Compiler.h
  tilecore-c/Runtime.h
  tilecore/Compiler/Compiler.h
  tilecore/Compiler/Dispatcher.h
  tilecore/Compiler/Export.h
  tilecore/Compiler/Resources.h
  tilecore/Compiler/Stages.h
  tilecore/Conversion/Passes.h
  tilecore/Dialect/AttentionOps.h
  tilecore/Dialect/TileDialect.h
  tilecore/Frontend/Passes.h
  tilecore/Layout/Layout.h
  tilecore/Runtime/Allocator.h
  tilecore/Runtime/DataType.h
  tilecore/Runtime/Device.h
  tilecore/Runtime/DeviceBuffer.h
  tilecore/Runtime/Error.h
  tilecore/Runtime/Function.h
  tilecore/Runtime/Gpu.h
  tilecore/Runtime/Manifest.h
  tilecore/Runtime/Signature.h
  tilecore/Simulator/Simulator.h
  tilecore/Simulator/Timing.h
  tilecore/Target/Descriptors.h
  tilecore/Target/Target.h
  tilecore/Target/Tiling.h
  tilecore/Transforms/Passes.h)
foreach(header ${public_headers})
  cmake_path(GET header PARENT_PATH directory)
  install(FILES include/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${directory})
endforeach()
install(DIRECTORY include/tilecore/Dialect DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilecore
        FILES_MATCHING PATTERN *.td)
foreach(directory Conversion Dialect Frontend Transforms)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/tilecore/${directory}
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilecore FILES_MATCHING PATTERN *.h.inc)
endforeach()

configure_file(cmake/TileCoreConfig.cmake.in package/TileCoreConfig.cmake @ONLY)
write_basic_package_version_file(package/TileCoreConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/TileCoreConfig.cmake
              ${PROJECT_BINARY_DIR}/package/TileCoreConfigVersion.cmake
              cmake/TileCoreExport.cmake
        DESTINATION ${package_dir})
