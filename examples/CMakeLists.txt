# Also a project of its own, against an installed Treadle: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(treadle_examples LANGUAGES C CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(treadle REQUIRED)
endif()

add_executable(crnn crnn.cpp)
target_link_libraries(crnn PRIVATE treadle::treadle)

add_executable(read_line read_line.c)
target_link_libraries(read_line PRIVATE treadle::treadle)
if(TREADLE_SANITIZE)
  # The library needs the sanitizers' runtime for C++.
  set_target_properties(read_line PROPERTIES LINKER_LANGUAGE CXX)
endif()

add_library(example_plugin MODULE plugin.cpp)
target_link_libraries(example_plugin PRIVATE treadle::treadle)
