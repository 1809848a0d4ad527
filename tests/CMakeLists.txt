find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

# Tests spend their time in the library, so they are compiled the quickest way.
add_compile_options(-O0)
treadle_precompile(test_headers <random> <gmock/gmock.h> <gtest/gtest.h>)
target_link_libraries(test_headers PRIVATE GTest::gtest GTest::gmock)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support OBJECT ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC treadle_core GTest::gtest GTest::gmock ${RAPIDCHECK})
treadle_use_precompiled(test_support)

# Makes the sources in `folder` the program NAME_tests.
function(treadle_tests name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${name}_tests ${sources})
    target_link_libraries(${name}_tests PRIVATE test_support)
    treadle_use_precompiled(${name}_tests)
    target_compile_definitions(${name}_tests PRIVATE TREADLE_TEST_DATA="tests/data")
    add_test(NAME ${name} COMMAND ${name}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endfunction()

foreach(folder base ir ops passes lower runtime api c vision)
  treadle_tests(${folder} ${folder})
endforeach()
# Folders whose tests need more than the core library say so themselves.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# Compiled and linted with everything else, so that they cannot rot. fuzz/ builds the programs.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/fuzz/*.cpp)
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_link_libraries(fuzz_targets PRIVATE treadle_core protobuf::libprotobuf-lite)
target_include_directories(fuzz_targets SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/schemas)
add_dependencies(fuzz_targets treadle_core)
