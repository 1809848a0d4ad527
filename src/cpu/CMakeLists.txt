add_compile_options(-O2)
treadle_core_part(cpu ${CMAKE_CURRENT_SOURCE_DIR} FLAT)
