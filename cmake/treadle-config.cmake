# find_package(treadle) gives the target treadle::treadle, whose headers need nothing but C++20.
if(NOT TARGET treadle::treadle)
  get_filename_component(_treadle_prefix ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)
  add_library(treadle::treadle SHARED IMPORTED)
  set_target_properties(treadle::treadle PROPERTIES
    IMPORTED_LOCATION ${_treadle_prefix}/lib/libtreadle.so
    INTERFACE_INCLUDE_DIRECTORIES ${_treadle_prefix}/include
    INTERFACE_COMPILE_FEATURES cxx_std_20)
endif()
