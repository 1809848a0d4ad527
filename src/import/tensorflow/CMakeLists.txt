treadle_core_part(tensorflow ${CMAKE_CURRENT_SOURCE_DIR} FLAT)
file(GLOB converters CONFIGURE_DEPENDS ops/*.cpp)
target_sources(treadle_tensorflow PRIVATE ${converters})

# Only SavedModels need LevelDB, so nothing else pays for loading it.
if(TREADLE_MODULES)
  find_library(LEVELDB leveldb REQUIRED)
  treadle_module(table ${CMAKE_CURRENT_SOURCE_DIR}/table)
  # LevelDB's own build has no type information for a subclass to refer to.
  target_compile_options(treadle_table PRIVATE -fno-rtti)
  set_target_properties(treadle_table PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  target_link_libraries(treadle_table PRIVATE ${LEVELDB})
endif()
