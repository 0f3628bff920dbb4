# The ET-SoC1 driver: its host side, its kernels, and the shim over the vendor's runtime.
find_program(RIG_ET_COMPILER riscv64-unknown-elf-gcc)
find_program(RIG_ET_OBJDUMP riscv64-unknown-elf-objdump)

# Compiles the C files among those given into one image for the chip, and rejects it if it could not run there.
function(add_et_image image)
    set(et ${PROJECT_SOURCE_DIR}/src/drivers/et)
    set(check ${PROJECT_SOURCE_DIR}/tools/et_check_image)
    file(GLOB headers CONFIGURE_DEPENDS ${et}/kernels/*.h ${et}/kernels/libc/*.h
         ${PROJECT_SOURCE_DIR}/src/formats/*.h)
    set(sources ${ARGN})
    list(FILTER sources INCLUDE REGEX "\\.c$")
    # No floating point and no tables of addresses: vector.h and image.ld say why.
    add_custom_command(
        OUTPUT ${image}
        COMMAND ${RIG_ET_COMPILER} -std=c11 -O2 ${RIG_ET_ARCHITECTURE} -mabi=lp64 -mcmodel=medany
                -ffreestanding -nostdlib -fno-jump-tables -fno-strict-aliasing -mstrict-align
                -Wall -Wextra -Wno-missing-field-initializers -Wshadow -Wvla
                $<$<BOOL:${RIG_WERROR}>:-Werror>
                -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -I${et}/kernels/libc
                -T ${et}/kernels/image.ld ${sources} -o ${image}.unchecked
        COMMAND ${check} ${RIG_ET_OBJDUMP} ${image}.unchecked
        COMMAND ${CMAKE_COMMAND} -E rename ${image}.unchecked ${image}
        DEPENDS ${ARGN} ${headers} ${et}/command.h ${et}/panels.h ${et}/kernels/image.ld ${check}
                ${PROJECT_SOURCE_DIR}/include/outrigger/core.h
                ${PROJECT_SOURCE_DIR}/include/outrigger/formats.h
        COMMAND_EXPAND_LISTS)
endfunction()

# Each case has a folder of its own, so that finding or losing the compiler rebuilds image.c.
if(RIG_ET_COMPILER AND RIG_ET_OBJDUMP)
    # Older compilers have the CSR instructions in the base set, and do not know their name.
    execute_process(
        COMMAND ${RIG_ET_COMPILER} -march=rv64im_zicsr -mabi=lp64 -fsyntax-only -xc /dev/null
        RESULT_VARIABLE refusal OUTPUT_QUIET ERROR_QUIET)
    if(refusal)
        set(RIG_ET_ARCHITECTURE -march=rv64im CACHE INTERNAL "")
    else()
        set(RIG_ET_ARCHITECTURE -march=rv64im_zicsr CACHE INTERNAL "")
    endif()

    set(image_folder ${CMAKE_CURRENT_BINARY_DIR}/kernels)
    file(MAKE_DIRECTORY ${image_folder})
    sources_in(kernel_sources kernels)
    add_et_image(${image_folder}/image.elf ${kernel_sources}
                 ${PROJECT_SOURCE_DIR}/src/formats/grids.c ${PROJECT_SOURCE_DIR}/src/formats/grids.inc)
    add_custom_command(
        OUTPUT ${image_folder}/et_image.inc
        COMMAND ${CMAKE_COMMAND} -DIMAGE=${image_folder}/image.elf
                -DOUTPUT=${image_folder}/et_image.inc -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
        DEPENDS ${image_folder}/image.elf embed.cmake)
    add_custom_target(et_image DEPENDS ${image_folder}/et_image.inc)
    add_dependencies(core_objects et_image)
else()
    set(image_folder ${CMAKE_CURRENT_BINARY_DIR}/no_kernels)
    file(GENERATE OUTPUT ${image_folder}/et_image.inc CONTENT "")
endif()

sources_in(host_sources .)
target_sources(core_objects PRIVATE ${host_sources})
target_include_directories(core_objects PRIVATE ${image_folder})

# The SDK installs itself in /opt/et unless ET_PLATFORM says otherwise.
find_path(RIG_ET_SDK include/runtime/IRuntime.h HINTS ENV ET_PLATFORM PATHS /opt/et NO_CMAKE_SYSTEM_PATH)
if(RIG_ET_SDK AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(shim)
endif()
