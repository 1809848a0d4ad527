treadle_core_part(export ${CMAKE_CURRENT_SOURCE_DIR})
# It shares the importer's schema, whose header must be generated first.
target_link_libraries(treadle_export PRIVATE treadle_onnx)
add_dependencies(treadle_export treadle_onnx)
