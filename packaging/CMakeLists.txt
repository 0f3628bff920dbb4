# What is installed beside the programs and libraries. No file names the prefix, so the installed
# tree can be moved.
include(CMakePackageConfigHelpers)
set(generated ${CMAKE_CURRENT_BINARY_DIR})

add_library(driver INTERFACE)
install(TARGETS driver EXPORT outrigger INCLUDES DESTINATION include)
install(EXPORT outrigger NAMESPACE outrigger:: FILE outriggerConfig.cmake
        DESTINATION lib/cmake/outrigger)
write_basic_package_version_file(outriggerConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/outriggerConfigVersion.cmake DESTINATION lib/cmake/outrigger)

configure_file(outrigger.pc.in outrigger.pc @ONLY)
install(FILES ${generated}/outrigger.pc DESTINATION lib/pkgconfig)

include(generate.cmake)
generate_c(${PROJECT_BINARY_DIR}/generated/cli/commands.inc)
generate_man_page(outrigger.1)
generate_completions()
install(FILES ${generated}/outrigger.1 DESTINATION share/man/man1)

install(FILES ${generated}/outrigger.bash DESTINATION share/bash-completion/completions
        RENAME outrigger)
install(FILES ${generated}/outrigger.zsh DESTINATION share/zsh/site-functions RENAME _outrigger)
install(FILES ${generated}/outrigger.fish DESTINATION share/fish/vendor_completions.d)

# `run` looks for these beside its libraries, in the build folder too.
set(startup share/outrigger/python)
configure_file(../python/startup/sitecustomize.py ${PROJECT_BINARY_DIR}/${startup}/sitecustomize.py COPYONLY)
configure_file(../python/outrigger/hooks.py ${PROJECT_BINARY_DIR}/${startup}/outrigger_hooks.py COPYONLY)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${startup} DESTINATION share/outrigger COMPONENT running
        PATTERN __pycache__ EXCLUDE)

install(FILES ollama.conf DESTINATION share/doc/outrigger/examples)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION share/doc/outrigger)
install(DIRECTORY ../docs DESTINATION share/doc/outrigger)
install(DIRECTORY ../examples/driver DESTINATION share/doc/outrigger/examples)
