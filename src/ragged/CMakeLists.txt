treadle_core_part(ragged ${CMAKE_CURRENT_SOURCE_DIR})
