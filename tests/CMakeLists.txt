find_library(CMOCKA cmocka REQUIRED)
include_directories(.)

sources_in(support_sources support)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC explain ${CMOCKA})

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME ${name} COMMAND ${name})
endforeach()
target_link_options(test_cpu_choice PRIVATE -Wl,--wrap=rig_cpu_has)
if(TARGET kernels_avx2)
    target_compile_options(test_cpu_unpackers PRIVATE -DRIG_WITH_AVX2 -DRIG_ISA=avx2
                           -DRIG_BASE_ISA=avx2 -DRIG_NARROW_ISA=avx2
                           -mavx2 -mfma -mf16c -fno-strict-aliasing)
endif()

# The AVX-512 kernels again, with SIMDe standing in for the instructions.
if(TARGET kernels_avx512)
    get_target_property(sources kernels_avx512 SOURCES)
    list(TRANSFORM sources PREPEND ../src/ REGEX "^cpu/")
    target_sources(test_cpu_kernels PRIVATE $<TARGET_OBJECTS:kernels_simde>)
    target_compile_definitions(test_cpu_kernels PRIVATE HAS_SIMDE_KERNELS)
    add_library(kernels_simde OBJECT ${sources})
    target_include_directories(kernels_simde PRIVATE ../src)
    target_compile_definitions(kernels_simde PRIVATE RIG_ISA=simde RIG_BASE_ISA=avx2
                               RIG_NARROW_ISA=avx512_vnni RIG_ISA_NAME="avx512-vnni-simde"
                               RIG_ISA_NEEDS="avx512vl avx512_vnni" RIG_ISA_IS_UNTRIED=1
                               RIG_WITH_SIMDE RIG_WITH_AVX2 RIG_WITH_VNNI RIG_WITH_EVEX RIG_WITH_AVX512)
    target_compile_options(kernels_simde PRIVATE -O1 -g1 -mavx2 -mfma -mf16c -fno-strict-aliasing
                           -Wno-psabi -include ${CMAKE_CURRENT_SOURCE_DIR}/support/simde_avx512.h)
endif()

# For a program that uses support/scarcity.h.
function(make_scarce target)
    foreach(call malloc calloc realloc aligned_alloc free mmap munmap pthread_create pthread_join)
        target_link_options(${target} PRIVATE -Wl,--wrap=${call})
    endforeach()
endfunction()
make_scarce(test_no_memory)
add_subdirectory(ggml/contexts)

# Hosts that the end-to-end tests load the plugin into.
add_executable(fake_host ggml/fake_host.c)
target_link_libraries(fake_host PRIVATE core)
set_target_properties(fake_host PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(larger_tensors MODULE ggml/larger_tensors.c)
set_target_properties(larger_tensors PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(name no_usage renamed_op save_results)
    add_library(${name} MODULE ggml/${name}.c ../src/frontends/ggml/symbols.c ../src/os/objects.c)
    target_include_directories(${name} PRIVATE ../src)
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET default
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
add_library(four_ops MODULE ggml/four_ops.c ../src/frontends/ggml/host.c ../src/frontends/ggml/symbols.c)
target_link_libraries(four_ops PRIVATE core)
set_target_properties(four_ops PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(small_board MODULE ggml/small_board.c)
target_link_libraries(small_board PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(small_board PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_subdirectory(ggml/private)
add_subdirectory(drivers/et)

# A librknnrt from before the layouts that the rknpu driver knows.
add_library(old_rknnrt MODULE drivers/rknpu/old_library.c)
set_target_properties(old_rknnrt PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(test_rknn_model PRIVATE ../sim)
target_link_libraries(test_rknn_model PRIVATE rknnrt-sim)
add_subdirectory(drivers/gpu)
add_subdirectory(fuzz)

# The end-to-end tests build this themselves, once for each mistake. It is here for the linter.
add_library(faulty_matmul MODULE drivers/faulty_matmul.c)
