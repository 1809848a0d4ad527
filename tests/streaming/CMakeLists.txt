treadle_tests(streaming ${CMAKE_CURRENT_SOURCE_DIR})
