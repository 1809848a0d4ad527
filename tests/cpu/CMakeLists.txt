treadle_tests(cpu ${CMAKE_CURRENT_SOURCE_DIR})
