# This machine's GCC for the processor RIG_PROCESSOR, with the libraries in RIG_SYSROOT.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RIG_PROCESSOR RIG_SYSROOT)
set(triplet ${RIG_PROCESSOR}-linux-gnu)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${RIG_PROCESSOR})
set(CMAKE_SYSROOT ${RIG_SYSROOT})
set(CMAKE_C_COMPILER ${triplet}-gcc)
set(CMAKE_CXX_COMPILER ${triplet}-g++)

# Debian's compilers look among their own, newer, headers and libraries before a sysroot's.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include OUTPUT_VARIABLE intrinsics
                OUTPUT_STRIP_TRAILING_WHITESPACE)
set(headers "-isystem ${intrinsics} -isystem =/usr/include/${triplet} -isystem =/usr/include")
set(cxx_headers "-isystem =/usr/include/c++/10 -isystem =/usr/include/${triplet}/c++/10")
set(CMAKE_C_FLAGS_INIT "-nostdinc ${headers}")
set(CMAKE_CXX_FLAGS_INIT "-nostdinc ${cxx_headers} ${headers}")
set(libraries "-B \"${RIG_SYSROOT}/usr/lib/${triplet}\" -L=/usr/lib/${triplet} -L=/lib/${triplet}")
foreach(kind EXE SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT "-L=/usr/lib/gcc/${triplet}/10 ${libraries}")
endforeach()
