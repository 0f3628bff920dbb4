# Libraries that hold a ggml in the ways that language bindings do. tests/e2e/test_private_ggml.py
# opens them.
set(CMAKE_C_VISIBILITY_PRESET default)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/private)
add_compile_options(-O2 -fno-sanitize=all) # for the tail calls

function(add_copy name number)
    add_library(${name} SHARED ggml.c ${ARGN})
    target_compile_definitions(${name} PRIVATE COPY=${number})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

add_copy(ggml-1a2b 1)
add_library(private_renamed MODULE user.c)
target_link_libraries(private_renamed PRIVATE ggml-1a2b)

add_copy(private_static 2 user.c)

# With no way to load a plugin.
add_copy(private_closed 3 user.c)
target_compile_definitions(private_closed PRIVATE CLOSED)

# The user does not name its ggml, and leaves that to the library that needs it.
add_copy(ggml-3c4d 4)
add_library(bare_user SHARED user.c)
add_library(private_underlinked MODULE root.c)
target_link_libraries(private_underlinked PRIVATE -Wl,--no-as-needed bare_user ggml-3c4d)
