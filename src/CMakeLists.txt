find_package(hwy 1.0 REQUIRED CONFIG)
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(Threads REQUIRED)

nucert_library(sampler
  SOURCES batch.cpp big_exp.cpp exact_stage.cpp kernels.cpp pipeline.cpp rank_select.cpp sampler.cpp
          validate.cpp vector_stage.cpp
  PRIVATE hwy::hwy Boost::headers Threads::Threads)
target_include_directories(nucert_sampler PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/include")
# Highway then builds its scalar target too, so that the tests can run it on any CPU.
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_DEFINITIONS HWY_COMPILE_ALL_ATTAINABLE)

nucert_test(sampler_test SOURCES sampler_test.cpp LINK nucert::sampler)
nucert_test(batch_test SOURCES batch_test.cpp LINK nucert::sampler)
nucert_test(bounds_test SOURCES bounds_test.cpp LINK nucert::sampler hwy::hwy nucert_intervals)
