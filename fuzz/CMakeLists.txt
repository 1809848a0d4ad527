# A project of its own, because everything in it is built by Clang with sanitizers and coverage. See fuzz.mk.
cmake_minimum_required(VERSION 3.25)
project(treadle_fuzz LANGUAGES C CXX)

set(TREADLE_CUDA OFF CACHE BOOL "")
set(TREADLE_MODULES OFF CACHE BOOL "")
set(TREADLE_TESTS OFF CACHE BOOL "")
set(TREADLE_SANITIZE address,undefined,fuzzer-no-link CACHE STRING "")
add_subdirectory(.. treadle EXCLUDE_FROM_ALL)
include(../cmake/settings.cmake)

# Makes NAME.cpp the program fuzz_NAME. It links the parts of the core that it names, and so no back end.
function(treadle_fuzzer name)
  set(parts base ir ops ${ARGN})
  list(TRANSFORM parts PREPEND treadle_)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${parts})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

treadle_fuzzer(engine runtime)
treadle_fuzzer(onnx onnx import passes runtime)
treadle_fuzzer(tensorflow tensorflow import passes runtime)
treadle_fuzzer(uff uff import passes runtime)

# The Keras module is linked in, instead of being loaded, so that its converter can be handed a configuration.
treadle_fuzzer(keras import passes runtime)
file(GLOB_RECURSE keras_sources CONFIGURE_DEPENDS ../src/import/keras/module/*.cpp)
find_package(PkgConfig REQUIRED)
pkg_check_modules(KERAS_FILES REQUIRED IMPORTED_TARGET hdf5 libzip)
target_sources(fuzz_keras PRIVATE ${keras_sources})
target_link_libraries(fuzz_keras PRIVATE PkgConfig::KERAS_FILES)
