# A program that uses the networks of the stable-diffusion.cpp in SOURCE, over a shared ggml whose
# names have NAME_SIZE bytes.
cmake_minimum_required(VERSION 3.16)
project(diffusion C CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(GGML_MAX_NAME=${NAME_SIZE})
add_subdirectory(${SOURCE}/ggml ggml)

add_executable(networks networks.cpp ${SOURCE}/src/util.cpp ${SOURCE}/src/ggml_graph_cut.cpp)
target_include_directories(networks SYSTEM PRIVATE ${SOURCE} ${SOURCE}/src ${SOURCE}/include
                           ${SOURCE}/thirdparty)
target_compile_options(networks PRIVATE -O1 -ffunction-sections)
target_link_options(networks PRIVATE -Wl,--gc-sections)
target_link_libraries(networks PRIVATE ggml)
