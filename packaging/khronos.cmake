# Finds Khronos's Vulkan and OpenCL headers. They suit any processor and C library, so a cross build
# may use this machine's. They are reached through a folder of links, since putting /usr/include
# itself on the path would bring this machine's C library with them.
set(khronos ${PROJECT_BINARY_DIR}/khronos)
file(MAKE_DIRECTORY ${khronos})
include_directories(SYSTEM ${khronos})

function(find_khronos_header variable header package)
    find_path(${variable} ${header} HINTS ENV VULKAN_SDK PATHS /usr/local /usr PATH_SUFFIXES include
              CMAKE_FIND_ROOT_PATH_BOTH)
    if(NOT EXISTS "${${variable}}/${header}")
        message(FATAL_ERROR "Khronos's ${header} is missing. Install it (Debian's ${package}), or "
                            "set ${variable} to the folder that holds it.")
    endif()
    foreach(folder ${ARGN})
        file(CREATE_LINK ${${variable}}/${folder} ${khronos}/${folder} SYMBOLIC)
    endforeach()
endfunction()

find_khronos_header(RIG_VULKAN_HEADERS vulkan/vulkan_core.h libvulkan-dev vulkan vk_video)
find_khronos_header(RIG_OPENCL_HEADERS CL/cl.h opencl-c-headers CL)
