treadle_core_part(calibration ${CMAKE_CURRENT_SOURCE_DIR} FLAT)
set_source_files_properties(statistics.cpp weights.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O3)

if(TREADLE_MODULES)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
  treadle_module(zip ${CMAKE_CURRENT_SOURCE_DIR}/module)
  target_link_libraries(treadle_zip PRIVATE PkgConfig::ZIP)
endif()
