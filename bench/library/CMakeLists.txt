add_executable(time_stream time_stream.cpp)
target_link_libraries(time_stream PRIVATE treadle_core)

if(TARGET treadle_cuda)
  find_package(CUDAToolkit QUIET)
  add_executable(time_widths time_widths.cpp)
  target_link_libraries(time_widths PRIVATE treadle_core CUDA::cudart_static)
endif()
