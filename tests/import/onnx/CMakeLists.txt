treadle_tests(onnx ${CMAKE_CURRENT_SOURCE_DIR})
