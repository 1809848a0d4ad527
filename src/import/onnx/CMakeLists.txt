treadle_core_part(onnx ${CMAKE_CURRENT_SOURCE_DIR})
