find_package(nlohmann_json REQUIRED)

# Triton looks for NAME/libtriton_NAME.so in its folder of back ends, and supplies the functions of server_api.h.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(triton_treadle MODULE ${sources})
set_target_properties(triton_treadle PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/triton/treadle)
target_link_libraries(triton_treadle PRIVATE treadle_core nlohmann_json::nlohmann_json)
# The core keeps its logger, ops and modules for good, so Triton must not unload it.
target_link_options(triton_treadle PRIVATE LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
