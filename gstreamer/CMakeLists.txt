find_package(PkgConfig REQUIRED)
pkg_check_modules(ELEMENT REQUIRED IMPORTED_TARGET gstreamer-video-1.0 yaml-cpp)

# In a folder of its own, since GStreamer opens every library on its plugin path.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gsttreadle MODULE ${sources})
set_target_properties(gsttreadle PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gstreamer-1.0)
target_include_directories(gsttreadle PRIVATE .)
target_link_libraries(gsttreadle PRIVATE treadle_core PkgConfig::ELEMENT)
target_compile_definitions(gsttreadle PRIVATE TREADLE_VERSION="${PROJECT_VERSION}")

# GStreamer has its analytics metadata from 1.24 on.
pkg_check_modules(ANALYTICS QUIET IMPORTED_TARGET gstreamer-analytics-1.0)
if(ANALYTICS_FOUND)
  target_link_libraries(gsttreadle PRIVATE PkgConfig::ANALYTICS)
  target_compile_definitions(gsttreadle PRIVATE TREADLE_GST_ANALYTICS)
endif()
