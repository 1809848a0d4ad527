treadle_core_part(runtime ${CMAKE_CURRENT_SOURCE_DIR})
# The executor is on the path of every call and every loop iteration.
set_source_files_properties(frame.cpp loop_kernel.cpp arena.cpp backend.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O2)
find_library(XXHASH xxhash REQUIRED)
target_link_libraries(treadle_runtime PUBLIC ${XXHASH})
