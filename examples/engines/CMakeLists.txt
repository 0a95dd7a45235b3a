cmake_minimum_required(VERSION 3.22)
project(llama_plugins C CXX)
find_package(nucert REQUIRED COMPONENTS command)

# Only llama.cpp's own header and library are taken: such a prefix often holds a whole toolchain.
set(LLAMA "" CACHE PATH "Where llama.cpp is installed")
set(LLAMA_BUILD "" CACHE STRING "Its version, for reports")
find_library(llama_library llama PATHS "${LLAMA}/lib" NO_DEFAULT_PATH REQUIRED)
add_compile_options("SHELL:-idirafter \"${LLAMA}/include\"")
add_compile_definitions(LLAMA_BUILD="${LLAMA_BUILD}")
link_libraries(nucert::plugin "${llama_library}")

add_library(llama_cpp MODULE llama_cpp.c)
add_library(nucert_in_llama_cpp MODULE nucert_in_llama_cpp.cpp)
target_link_libraries(nucert_in_llama_cpp PRIVATE nucert::sampler)
