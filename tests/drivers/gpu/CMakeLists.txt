# These need a device, so it is the tests in tests/e2e that run them.
add_executable(gpu_checks checks.c matrix_checks.c packed_checks.c tile_checks.c ../vulkan/checks.c
                          ../opencl/checks.c)
target_link_libraries(gpu_checks PRIVATE test_support)
make_scarce(gpu_checks)
add_library(watching_vulkan MODULE ../vulkan/watching_loader.c)
add_library(watching_opencl MODULE ../opencl/watching_loader.c)
add_library(odd_clblast MODULE ../opencl/odd_clblast.c)
foreach(library watching_vulkan watching_opencl odd_clblast)
    target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
    target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endforeach()
set_target_properties(gpu_checks watching_vulkan watching_opencl odd_clblast PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
