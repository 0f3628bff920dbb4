# These need a device, so it is tests/e2e/test_vulkan.py that runs them.
add_executable(vulkan_checks checks.c)
target_link_libraries(vulkan_checks PRIVATE test_support)
add_library(watching_loader MODULE watching_loader.c)
target_link_libraries(watching_loader PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(watching_loader PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(vulkan_checks watching_loader PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
