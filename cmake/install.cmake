# CMake pads a search path that it will change on installing with empty entries, which mean the working folder. So
# whatever is installed is linked with a path that also serves in the build folder.
function(treadle_search_path path)
  set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH ${path} INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
endfunction()

function(install_triton_backend core_folder)
  if(TARGET triton_treadle)
    treadle_search_path($ORIGIN/../.. triton_treadle)
    install(TARGETS triton_treadle DESTINATION ${core_folder}/triton/treadle)
  endif()
endfunction()

# The core finds its modules beside itself. A wheel holds all of them and the command in the package's folder.
treadle_search_path($ORIGIN treadle_core ${modules})
if(SKBUILD)
  treadle_search_path($ORIGIN treadle _native)
  install(TARGETS treadle treadle_core _native ${modules} DESTINATION treadle)
  install_triton_backend(treadle)
  return()
endif()

# Only the command moves away from the libraries. Its path is spelled long, to leave room for the installed one.
treadle_search_path($ORIGIN/./././. treadle)
install(TARGETS treadle DESTINATION bin)
install(CODE [[file(RPATH_CHANGE FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/treadle"
  OLD_RPATH "$ORIGIN/./././." NEW_RPATH "$ORIGIN/../lib")]])
install(TARGETS treadle_core ${modules} DESTINATION lib)
install(DIRECTORY include/treadle DESTINATION include)
install_triton_backend(lib)
if(TARGET gsttreadle)
  treadle_search_path($ORIGIN/.. gsttreadle)
  install(TARGETS gsttreadle DESTINATION lib/gstreamer-1.0)
endif()

configure_file(cmake/treadle.pc.in treadle.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/treadle.pc DESTINATION lib/pkgconfig)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(treadle-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/treadle-config.cmake ${PROJECT_BINARY_DIR}/treadle-config-version.cmake DESTINATION lib/cmake/treadle)
