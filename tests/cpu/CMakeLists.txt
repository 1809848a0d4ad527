treadle_tests(cpu ${CMAKE_CURRENT_SOURCE_DIR})
# The pool's tests share memory among threads themselves.
if(TREADLE_TSAN)
  set_source_files_properties(threads_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -fsanitize=thread)
endif()
