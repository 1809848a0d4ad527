treadle_core_part(api ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS TREADLE_VERSION="${PROJECT_VERSION}")
