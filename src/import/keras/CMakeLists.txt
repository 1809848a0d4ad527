treadle_core_part(keras_entry ${CMAKE_CURRENT_SOURCE_DIR} FLAT)

if(TREADLE_MODULES)
  find_package(nlohmann_json REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(KERAS_FILES REQUIRED IMPORTED_TARGET hdf5 libzip)
  treadle_module(keras ${CMAKE_CURRENT_SOURCE_DIR}/module)
  target_link_libraries(treadle_keras PRIVATE nlohmann_json::nlohmann_json PkgConfig::KERAS_FILES)
endif()
