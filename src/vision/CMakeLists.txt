treadle_core_part(vision ${CMAKE_CURRENT_SOURCE_DIR} FLAT)
file(GLOB parsers CONFIGURE_DEPENDS choice/*.cpp parsers/*.cpp tracking/*.cpp)
target_sources(treadle_vision PRIVATE ${parsers})
set_source_files_properties(ctc_search.cpp preprocess.cpp parsers/masks.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O3)

if(TREADLE_MODULES)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(IMAGES REQUIRED IMPORTED_TARGET lept libexif libtiff-4)
  treadle_module(images ${CMAKE_CURRENT_SOURCE_DIR}/modules/images)
  target_link_libraries(treadle_images PRIVATE PkgConfig::IMAGES)

  # OpenCV's own package files come only with all of its modules.
  find_path(OPENCV_HEADERS opencv2/imgproc.hpp PATH_SUFFIXES opencv4 REQUIRED)
  treadle_module(geometry ${CMAKE_CURRENT_SOURCE_DIR}/modules/geometry)
  target_include_directories(treadle_geometry SYSTEM PRIVATE ${OPENCV_HEADERS})
  target_link_libraries(treadle_geometry PRIVATE opencv_imgproc opencv_core)

  # Protobuf's text format is only in its full library.
  treadle_module(label_map ${CMAKE_CURRENT_SOURCE_DIR}/modules/label_map)
  target_link_libraries(treadle_label_map PRIVATE protobuf::libprotobuf)
  treadle_add_schemas(treadle_label_map ${CMAKE_CURRENT_SOURCE_DIR}/modules/label_map)

  pkg_check_modules(PDF REQUIRED IMPORTED_TARGET poppler-glib)
  treadle_module(pdf ${CMAKE_CURRENT_SOURCE_DIR}/modules/pdf)
  target_link_libraries(treadle_pdf PRIVATE PkgConfig::PDF)

  pkg_check_modules(CAPTIONS REQUIRED IMPORTED_TARGET pangocairo)
  treadle_module(captions ${CMAKE_CURRENT_SOURCE_DIR}/modules/captions)
  target_link_libraries(treadle_captions PRIVATE PkgConfig::CAPTIONS)

  pkg_check_modules(VIDEO REQUIRED IMPORTED_TARGET gstreamer-app-1.0 gstreamer-pbutils-1.0 gstreamer-video-1.0)
  treadle_module(video ${CMAKE_CURRENT_SOURCE_DIR}/modules/video)
  target_link_libraries(treadle_video PRIVATE PkgConfig::VIDEO)
  # GLib adds -pthread, which the precompiled headers lack.
  set_target_properties(treadle_captions treadle_video PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
