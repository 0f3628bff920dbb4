add_executable(bench-compiler compiler.c)
target_link_libraries(bench-compiler PRIVATE core)

add_executable(bench-bandwidth bandwidth.c ../src/cli/bench_roofline.c)
target_link_libraries(bench-bandwidth PRIVATE core)

add_executable(bench-matmul matmul.c)
target_link_libraries(bench-matmul PRIVATE conformance)
