find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(CSV csv REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(treadle ${sources})
target_link_libraries(treadle PRIVATE treadle_core CLI11::CLI11 nlohmann_json::nlohmann_json ${CSV})
treadle_use_precompiled(treadle)
add_custom_command(TARGET treadle POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink treadle ${PROJECT_BINARY_DIR}/trtexec)
