# The shim is the project's only C++, and the only part that needs the vendor's SDK.
enable_language(CXX)
list(APPEND CMAKE_PREFIX_PATH ${RIG_ET_SDK} ${RIG_ET_SDK}/lib/cmake)
list(APPEND CMAKE_MODULE_PATH ${RIG_ET_SDK}/lib/cmake)
find_package(runtime QUIET)
if(NOT runtime_FOUND)
    message(WARNING "The ET SDK in ${RIG_ET_SDK} has no usable `runtime` package, so `et` is left out")
    return()
endif()

set_directory_properties(PROPERTIES COMPILE_OPTIONS "") # the project's are for C
add_library(outrigger-et MODULE shim.cpp)
set_target_properties(outrigger-et PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
                      INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_options(outrigger-et PRIVATE -Wall -Wextra $<$<BOOL:${RIG_WERROR}>:-Werror>)
target_link_libraries(outrigger-et PRIVATE runtime::etrt deviceLayer::deviceLayer Threads::Threads)
install(TARGETS outrigger-et LIBRARY DESTINATION lib)
