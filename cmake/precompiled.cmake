# Reading the standard library's headers is a third of the time that most files take to compile.

# Precompiles them, and any other headers given, with this folder's options, for the targets in and below it.
function(treadle_precompile name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_compile_options(${name} PRIVATE -fPIC)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <atomic> <bit> <cmath> <cstring> <filesystem> <functional> <map> <memory> <mutex> <numeric>
    <optional> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h> ${ARGN})
  set(TREADLE_PRECOMPILED ${name} PARENT_SCOPE)
endfunction()

function(treadle_use_precompiled target)
  target_compile_options(${target} PRIVATE -fPIC)
  target_precompile_headers(${target} REUSE_FROM ${TREADLE_PRECOMPILED})
endfunction()
