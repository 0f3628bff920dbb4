# Hosts that hold the plugin's own objects, so that its calls can be caught, and a real libggml.
add_library(network STATIC network.c)
target_link_libraries(network PUBLIC explain)
add_executable(two_contexts two_contexts.c openmp_order.c $<TARGET_OBJECTS:ggml-outrigger>)
add_executable(stops stops.c $<TARGET_OBJECTS:ggml-outrigger>)
add_executable(no_memory no_memory.c ../../support/scarcity.c $<TARGET_OBJECTS:ggml-outrigger>)
foreach(name two_contexts stops no_memory)
    target_link_libraries(${name} PRIVATE network)
    add_dependencies(${name} ggml-outrigger rknnrt-sim)
    set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
make_scarce(no_memory)
