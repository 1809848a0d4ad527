treadle_core_part(import ${CMAKE_CURRENT_SOURCE_DIR} FLAT)
