add_subdirectory(kernel-compile)
add_subdirectory(kernel-layout)
add_subdirectory(kernel-opt)
add_subdirectory(kernel-run)
