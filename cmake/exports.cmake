# What the core library exports, and under which names.
configure_file(cmake/exports.map.in exports.map @ONLY)
target_link_options(treadle_core PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map)
set_target_properties(treadle_core PROPERTIES LINK_DEPENDS ${PROJECT_BINARY_DIR}/exports.map)
# A wheel cannot hold links, and its library is private to it.
if(NOT SKBUILD)
  set_target_properties(treadle_core PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
