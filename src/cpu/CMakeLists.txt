find_path(HIGHWAY_HEADERS hwy/highway.h REQUIRED)

add_compile_options(-O2)
treadle_core_part(cpu ${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB vector_sources CONFIGURE_DEPENDS simd/*.cpp)
get_target_property(sources treadle_cpu SOURCES)
list(REMOVE_ITEM sources ${vector_sources})
set_target_properties(treadle_cpu PROPERTIES SOURCES "${sources}")

# Compiles simd/ for one Highway target, into the namespace treadle::core::cpu::NAME. Highway switches the instructions on
# function by function, so no inline function that other code shares is compiled with them.
function(treadle_instruction_set name target)
  add_library(treadle_cpu_${name} OBJECT ${vector_sources})
  target_include_directories(treadle_cpu_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(treadle_cpu_${name} SYSTEM PRIVATE ${HIGHWAY_HEADERS})
  target_compile_definitions(treadle_cpu_${name} PRIVATE
    TREADLE_ISA=${name} HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=${target} HWY_IS_DEBUG_BUILD=0)
  target_link_libraries(treadle_core PRIVATE treadle_cpu_${name})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  treadle_instruction_set(neon HWY_NEON)
else()
  treadle_instruction_set(portable HWY_SCALAR)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(treadle_cpu PRIVATE -mprfchw)
  treadle_instruction_set(avx2 HWY_AVX2)
  treadle_instruction_set(avx512 HWY_AVX3)
endif()
