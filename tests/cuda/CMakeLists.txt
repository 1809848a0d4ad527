if(TARGET treadle_cuda)
  treadle_tests(cuda ${CMAKE_CURRENT_SOURCE_DIR})
  file(GLOB folder_sources CONFIGURE_DEPENDS */*.cpp)
  target_sources(cuda_tests PRIVATE ${folder_sources})
  # The runtime stands for a program of the user's own.
  find_package(CUDAToolkit QUIET)
  target_link_libraries(cuda_tests PRIVATE treadle_cuda CUDA::cudart_static)
  set_tests_properties(cuda PROPERTIES ENVIRONMENT TREADLE_CACHE=${PROJECT_BINARY_DIR}/cache)
endif()
