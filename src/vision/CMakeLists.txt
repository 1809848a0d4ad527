treadle_core_part(vision ${CMAKE_CURRENT_SOURCE_DIR} FLAT)

if(TREADLE_MODULES)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(PICTURES REQUIRED IMPORTED_TARGET lept libexif)
  treadle_module(pictures ${CMAKE_CURRENT_SOURCE_DIR}/decode)
  target_link_libraries(treadle_pictures PRIVATE PkgConfig::PICTURES)
endif()
