treadle_core_part(uff ${CMAKE_CURRENT_SOURCE_DIR})
