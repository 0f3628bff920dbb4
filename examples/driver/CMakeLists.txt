# A project of its own, which needs only an installed Outrigger.
cmake_minimum_required(VERSION 3.16)
project(my-driver C)

find_package(outrigger 0.1 REQUIRED)
add_library(my-driver MODULE driver.c)
target_link_libraries(my-driver PRIVATE outrigger::driver)
add_library(matmul MODULE matmul.c)
target_link_libraries(matmul PRIVATE outrigger::driver)
add_library(transformer MODULE transformer.c)
target_link_libraries(transformer PRIVATE outrigger::driver m)
