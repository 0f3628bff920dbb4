add_executable(bench-compiler compiler.c)
target_link_libraries(bench-compiler PRIVATE core)
