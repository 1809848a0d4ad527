find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(treadle ${sources})
target_link_libraries(treadle PRIVATE treadle_core CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(treadle PRIVATE TREADLE_VERSION="${PROJECT_VERSION}")
