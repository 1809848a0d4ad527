treadle_core_part(api ${CMAKE_CURRENT_SOURCE_DIR})
