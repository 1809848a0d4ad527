if(TREADLE_CUDA)
  find_package(CUDAToolkit 12.4 QUIET)
endif()
if(NOT TREADLE_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "The CUDA module is not built: it is switched off, or there is no CUDA toolkit 12.4 or later")
  return()
endif()

# Kernels are compiled when a model is loaded, so the module holds their text.
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS *.cuh)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src "-DFILES=${kernel_files}" -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${kernel_files} embed.cmake VERBATIM)

treadle_module(cuda ${CMAKE_CURRENT_SOURCE_DIR})
target_sources(treadle_cuda PRIVATE ${embedded})
target_include_directories(treadle_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
cmake_path(GET CUDA_nvrtc_LIBRARY PARENT_PATH toolkit_libraries)
set_source_files_properties(nvrtc_library.cpp PROPERTIES COMPILE_DEFINITIONS TREADLE_TOOLKIT_LIBRARIES="${toolkit_libraries}")
set_source_files_properties(transfers.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O2)
target_link_libraries(treadle_cuda PRIVATE xxhash ${CMAKE_DL_LIBS})
