# The parsers that are not in a library are compiled again here, and so are arenas, which would
# hide a stray index from the sanitizers.
sources_in(harnesses .)
list(FILTER harnesses EXCLUDE REGEX "/(test_fuzz|libfuzzer).c$")
set(root ${PROJECT_SOURCE_DIR})
add_library(harnesses STATIC ${harnesses} ${root}/src/cli/main.c ${root}/examples/ppm.c
            ${root}/examples/safetensors.c ${root}/sim/rknn/chips.c ${root}/sim/rknn/scenario.c
            ${root}/src/util/arena.c)
target_compile_definitions(harnesses PRIVATE RIG_EXACT_ARENAS)
set_source_files_properties(${root}/src/cli/main.c PROPERTIES COMPILE_DEFINITIONS main=command_main)
target_include_directories(harnesses PRIVATE ${root}/sim ${root}/examples)
target_link_libraries(harnesses PUBLIC explain etsoc_memory)
target_link_options(harnesses INTERFACE -Wl,--wrap=fopen)
add_dependencies(harnesses outrigger-et-sim)
target_link_libraries(test_fuzz PRIVATE harnesses)

if(RIG_SANITIZE MATCHES fuzzer)
    add_executable(fuzz libfuzzer.c)
    target_link_libraries(fuzz PRIVATE harnesses -fsanitize=fuzzer)
    # Microkernels parse nothing, and take minutes to compile with anything but the bounds checks.
    get_directory_property(microkernels DIRECTORY ${root}/src BUILDSYSTEM_TARGETS)
    list(FILTER microkernels INCLUDE REGEX "^kernels_")
    foreach(target ${microkernels} outrigger-et-sim)
        target_compile_options(${target} PRIVATE -O1 -fno-sanitize=fuzzer-no-link,undefined)
    endforeach()
endif()
