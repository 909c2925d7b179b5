# Assembles the package in the build directory's python/, and installs it into wheels.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Debian's dlpack.h predates DLPack 1.0. Apache TVM's FFI package ships the current one.
execute_process(COMMAND ${Python_EXECUTABLE} -c
                "import importlib.util as u; print(*u.find_spec('tvm_ffi').submodule_search_locations)"
                OUTPUT_VARIABLE tvm_ffi_directory OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tilecore)
set(builders ${package}/_language/builders.py)
set(tools kernel-compile kernel-layout)
file(MAKE_DIRECTORY ${package}/bin)

# The sources are symbolic links, so that an edit needs no build. Links to deleted ones are removed.
file(GLOB_RECURSE links ${package}/*.py)
list(REMOVE_ITEM links ${builders})
file(REMOVE ${links} ${package}/py.typed)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilecore
     tilecore/*.py tilecore/py.typed)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH directory)
  file(MAKE_DIRECTORY ${package}/${directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilecore/${source} ${package}/${source} SYMBOLIC)
endforeach()
foreach(tool ${tools})
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${tool} ${package}/bin/${tool} SYMBOLIC)
endforeach()

# `torch.compile` finds its backends by their entry points. A wheel gets this from pyproject.toml.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/tilecore_build-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA
     "Metadata-Version: 2.1\nName: tilecore-build\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
     "[torch_dynamo_backends]\ntilecore = tilecore._backend:BACKEND\n")

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS
  native/CallInfo.cpp native/Executable.cpp native/KernelLaunch.cpp native/Module.cpp
  native/Plan.cpp native/Processor.cpp native/ProcessorBindings.cpp native/Recording.cpp
  native/Replay.cpp native/ShapeProgram.cpp native/StagedOperands.cpp)
target_include_directories(_native SYSTEM PRIVATE ${tvm_ffi_directory}/include)
target_link_libraries(_native PRIVATE TileCoreRuntime TileCoreSimulator TileCoreTarget)
tilecore_link_standalone(_native)
# Otherwise nanobind checks the GIL whenever it counts a reference, in every warm call.
target_compile_definitions(_native PRIVATE NDEBUG)
target_compile_definitions(nanobind-static PRIVATE NDEBUG)
# Triton and PyTorch bring LLVMs of their own, which must not clash with this one.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

set(dialect ${PROJECT_SOURCE_DIR}/include/tilecore/Dialect)
file(GLOB definitions CONFIGURE_DEPENDS ${dialect}/*.td)
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
add_custom_command(OUTPUT ${builders} BYPRODUCTS ops.json
  COMMAND llvm-tblgen --dump-json -I${PROJECT_SOURCE_DIR}/include ${includes}
          ${dialect}/Ops.td -o ops.json
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate_ops.py
          ops.json ${builders}
  DEPENDS ${definitions} generate_ops.py)

if(SKBUILD)
  # Not every Linux has libzstd.
  foreach(target _native ${tools})
    target_link_options(${target} PRIVATE LINKER:--as-needed -l:libzstd.a)
  endforeach()
endif()

add_custom_target(TileCorePython ALL DEPENDS ${builders})
add_dependencies(TileCorePython _native ${tools})
# Writing the stub imports the module, which a plain Python cannot do under sanitizers.
if(NOT TILECORE_SANITIZE)
  nanobind_add_stub(TileCorePythonStub MODULE _native OUTPUT ${package}/_native.pyi
                    PYTHON_PATH ${package} DEPENDS _native)
  add_dependencies(TileCorePython TileCorePythonStub)
endif()

install(TARGETS _native LIBRARY DESTINATION tilecore COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS ${tools} RUNTIME DESTINATION tilecore/bin COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${package}/_native.pyi DESTINATION tilecore COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${builders} DESTINATION tilecore/_language COMPONENT python EXCLUDE_FROM_ALL)
