find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# The stable ABI applies to a wheel for Python 3.12 or later.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN treadle ${sources})
target_link_libraries(_native PRIVATE treadle_core)
target_compile_options(_native PRIVATE -O2)
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -O2)
  endif()
endforeach()
target_compile_definitions(_native PRIVATE TREADLE_VERSION="${PROJECT_VERSION}")

# The tests import the package from python/ in the build folder.
set(package ${PROJECT_BINARY_DIR}/python/treadle)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS treadle/*.py treadle/*.pyi treadle/py.typed treadle/onnxruntime treadle/tensorrt)
foreach(file ${files} ${PROJECT_BINARY_DIR}/treadle)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
