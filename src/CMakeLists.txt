find_package(Threads REQUIRED)

set(headers "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

file(GLOB links CONFIGURE_DEPENDS links/*.cpp)
set(stages big_exp.cpp exact_stage.cpp stages.cpp vector_stage.cpp)
set(others batch.cpp c_api.cpp c_arguments.cpp edited_logits.cpp pipeline.cpp rank_select.cpp row_loader.cpp
  run_tally.cpp sampler.cpp validate.cpp ${links})
nucert_library(sampler SOURCES kernels.cpp ${stages} ${others}
  PRIVATE hwy::hwy $<BUILD_INTERFACE:Boost::headers> Threads::Threads)
# The stages are a batch of their own, so that a test can link another build of them.
set_target_properties(nucert_sampler PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${stages} PROPERTIES UNITY_GROUP stages)
set_source_files_properties(${others} PROPERTIES UNITY_GROUP others)
target_include_directories(nucert_sampler PUBLIC ${headers})
# Highway then builds its scalar target too, so that the tests can run it on any CPU.
target_compile_definitions(nucert_sampler PRIVATE HWY_COMPILE_ALL_ATTAINABLE)
nucert_interleave(kernels.cpp)

if(NUCERT_FUZZ)
  return()
endif()

# libnucert.so: the C API alone, for projects without a C++ compiler and for other languages.
add_library(nucert_c SHARED $<TARGET_OBJECTS:nucert_sampler>)
add_library(nucert::c ALIAS nucert_c)
nucert_configure(nucert_c)
set_target_properties(nucert_c PROPERTIES EXPORT_NAME c OUTPUT_NAME nucert VERSION ${nucert_VERSION}
  SOVERSION 0 INTERFACE_COMPILE_FEATURES "")
target_include_directories(nucert_c PUBLIC ${headers})
target_link_libraries(nucert_c PRIVATE nucert::sampler)
target_link_options(nucert_c PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c_api.map")

if(NUCERT_TESTS)
  # A test that links these objects gets them in place of the library's. See test_switches.h.
  add_library(nucert_test_switches OBJECT ${stages})
  nucert_configure(nucert_test_switches)
  target_compile_definitions(nucert_test_switches PUBLIC NUCERT_TEST_SWITCHES)
  target_link_libraries(nucert_test_switches PUBLIC nucert::sampler hwy::hwy Boost::headers)

  # ThreadSanitizer must see all of the sampler, so it is compiled again, for one vector target.
  nucert_test(batch_race_test SOURCES batch_test.cpp kernels.cpp ${stages} ${others} LINK hwy::hwy Boost::headers)
  set_target_properties(batch_race_test PROPERTIES UNITY_BUILD_MODE GROUP)
  target_include_directories(batch_race_test PRIVATE include)
  target_compile_definitions(batch_race_test PRIVATE HWY_COMPILE_ONLY_STATIC)
  target_compile_options(batch_race_test PRIVATE -fsanitize=thread)
  target_link_options(batch_race_test PRIVATE -fsanitize=thread)
endif()

nucert_test(sampler_test SOURCES sampler_test.cpp LINK nucert::sampler)
nucert_test(batch_test SOURCES batch_test.cpp LINK nucert::sampler)
nucert_test(c_api_test SOURCES c_api_test.cpp LINK nucert::c)
nucert_test(stages_test SOURCES stages_test.cpp LINK nucert_test_switches nucert::reference)
nucert_test(kernels_test SOURCES kernels_test.cpp LINK nucert::sampler hwy::hwy)
nucert_test(bounds_test SOURCES bounds_test.cpp LINK nucert::sampler hwy::hwy nucert_intervals)
