include_directories(.)

# The cpu driver's microkernels, once for each instruction set. It chooses among them at run time.
sources_in(shared_kernels drivers/cpu/kernels)
list(FILTER shared_kernels EXCLUDE REGEX "/integer[^/]*$")
function(add_isa isa name integer_kernels)
    add_library(kernels_${isa} OBJECT ${shared_kernels} drivers/cpu/kernels/${integer_kernels})
    target_compile_definitions(kernels_${isa} PRIVATE RIG_ISA=${isa} RIG_ISA_NAME="${name}")
    target_compile_options(kernels_${isa} PRIVATE -O2 -g1 -ffp-contract=fast -fno-strict-aliasing
                           $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>
                           ${ARGN})
    set(kernels ${kernels} $<TARGET_OBJECTS:kernels_${isa}> PARENT_SCOPE)
endfunction()

add_isa(portable portable integer.c -ftree-vectorize)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_isa(avx2 avx2 integer_avx2.c -DRIG_WITH_AVX2 -mavx2 -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    add_isa(neon neon integer.c -DRIG_WITH_NEON -flax-vector-conversions)
    add_isa(neon_dot neon-dot integer.c -DRIG_WITH_NEON -DRIG_WITH_DOT -flax-vector-conversions
            -march=armv8.2-a+dotprod)
endif()

sources_in(core_sources base ir passes runtime api explain drivers drivers/cpu drivers/ref)
add_library(core_objects OBJECT ${core_sources})
add_library(core STATIC $<TARGET_OBJECTS:core_objects> ${kernels})
target_include_directories(core INTERFACE .)
target_link_libraries(core PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})

add_library(outrigger SHARED $<TARGET_OBJECTS:core_objects> ${kernels})
target_link_libraries(outrigger PRIVATE m Threads::Threads)
set_target_properties(outrigger PROPERTIES SOVERSION 0)

sources_in(plugin_sources ggml)
add_library(ggml-outrigger MODULE ${plugin_sources})
target_link_libraries(ggml-outrigger PRIVATE core)
# ggml closes a plugin that declines, and may close any at exit, while our threads still run.
target_link_options(ggml-outrigger PRIVATE -Wl,-z,nodelete -Wl,--as-needed
                    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/ggml/exports.map)

add_library(outrigger-preload MODULE preload/preload.c ggml/symbols.c)
target_link_libraries(outrigger-preload PRIVATE ${CMAKE_DL_LIBS})

sources_in(conformance_sources conformance)
add_library(conformance STATIC ${conformance_sources})
target_link_libraries(conformance PUBLIC core)

sources_in(cli_sources cli)
add_executable(cli ${cli_sources})
target_link_libraries(cli PRIVATE conformance)
set_target_properties(cli PROPERTIES OUTPUT_NAME outrigger)
