treadle_core_part(c ${CMAKE_CURRENT_SOURCE_DIR})
