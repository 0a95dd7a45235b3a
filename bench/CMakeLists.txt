find_package(benchmark REQUIRED CONFIG)
find_package(hwy REQUIRED CONFIG)
nucert_program(nucert-bench SOURCES bench.cpp plain_loops.cpp
  LINK nucert::sampler hwy::hwy hwy::hwy_contrib benchmark::benchmark)
# The floors get the same help as the sampler.
nucert_interleave(plain_loops.cpp)

set(NUCERT_LLAMA "" CACHE PATH "Where llama.cpp is installed, to measure it as a peer")
if(NUCERT_LLAMA)
  # Only its own header and library are taken: such a prefix often holds a whole toolchain.
  find_library(llama_library llama PATHS "${NUCERT_LLAMA}/lib" NO_DEFAULT_PATH NO_CACHE REQUIRED)
  target_compile_options(nucert-bench PRIVATE "SHELL:-idirafter \"${NUCERT_LLAMA}/include\"")
  target_compile_definitions(nucert-bench PRIVATE NUCERT_HAS_LLAMA)
  target_link_libraries(nucert-bench PRIVATE "${llama_library}")
  target_link_options(nucert-bench PRIVATE LINKER:--allow-shlib-undefined)
endif()
