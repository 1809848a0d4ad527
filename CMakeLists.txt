cmake_minimum_required(VERSION 3.25)
project(treadle VERSION 0.1.0 LANGUAGES C CXX)

option(TREADLE_CUDA "Build the CUDA module if a toolkit is found" ON)
option(TREADLE_MODULES "Build the modules for pictures, video, HDF5 and Graphviz, and the GStreamer element" ON)
option(TREADLE_PYTHON "Build the Python package; needs nanobind" OFF)
option(TREADLE_TESTS "Build the tests" ON)
option(TREADLE_TSAN "Build the code that threads share under ThreadSanitizer" OFF)
set(TREADLE_SANITIZE "" CACHE STRING "A -fsanitize list for everything, such as address,undefined")

include(cmake/settings.cmake)

find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)

# The core library. Each folder of src/ adds itself to it, or defines a module or a program.
add_library(treadle_core SHARED)
set_target_properties(treadle_core PROPERTIES OUTPUT_NAME treadle)
target_include_directories(treadle_core PUBLIC src)
include_directories(include)
target_link_libraries(treadle_core PUBLIC fmt::fmt Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

include(cmake/parts.cmake)
foreach(folder base ir ops passes lower streaming)
  treadle_core_part(${folder} src/${folder})
endforeach()
file(GLOB parts CONFIGURE_DEPENDS src/*/CMakeLists.txt src/import/*/CMakeLists.txt)
foreach(part ${parts})
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# Importers and passes run on one thread, so they keep their ordinary objects.
if(TREADLE_TSAN)
  get_property(cpu_parts DIRECTORY src/cpu PROPERTY BUILDSYSTEM_TARGETS)
  foreach(part treadle_runtime ${cpu_parts})
    target_compile_options(${part} PRIVATE -fsanitize=thread -g1)
  endforeach()
  target_link_options(treadle_core PUBLIC -fsanitize=thread)
endif()

# The command and its modules, without the tests.
get_property(modules GLOBAL PROPERTY TREADLE_MODULE_TARGETS)
add_custom_target(product DEPENDS treadle ${modules})
if(TREADLE_MODULES AND NOT SKBUILD)
  add_subdirectory(gstreamer)
  add_dependencies(product gsttreadle)
endif()
if(TREADLE_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)

add_subdirectory(bench/sweep)

if(TREADLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
