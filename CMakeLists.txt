# The compiled core. `pip install .` runs this, and installs without the core if it fails.
cmake_minimum_required(VERSION 3.19...4.0)
project(duckdarray LANGUAGES CXX)

option(DK_STRICT "Treat warnings as errors" OFF)
option(DK_NATIVE_TESTS "Build the fuzzer and the native tests, and not the module" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(native ${CMAKE_CURRENT_SOURCE_DIR}/duckdarray/_native)

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE ${native})
# A fused multiply-add would change the bits that a tile decodes to.
target_compile_options(settings INTERFACE -ffp-contract=off -fno-strict-aliasing -Wall -Wextra
                       $<$<BOOL:${DK_STRICT}>:-Werror>)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" is_x86)
set(levels 0)
if(is_x86)
  list(APPEND levels 1 2)
endif()

add_library(bitpack STATIC ${native}/bitpack/dispatch.cpp ${native}/bitpack/format.cpp)
target_link_libraries(bitpack PUBLIC settings)
foreach(level IN LISTS levels)
  add_library(kernels_${level} OBJECT ${native}/bitpack/kernels.cpp)
  target_link_libraries(kernels_${level} PRIVATE settings)
  target_compile_definitions(kernels_${level} PRIVATE DK_LEVEL=${level})
  target_sources(bitpack PRIVATE $<TARGET_OBJECTS:kernels_${level}>)
endforeach()

if(DK_NATIVE_TESTS)
  add_subdirectory(tests/native)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS ${native}/table/*.cpp ${native}/strips/*.cpp ${native}/python/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE bitpack Python::NumPy)
target_compile_definitions(_core PRIVATE
                           DK_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
install(TARGETS _core LIBRARY DESTINATION duckdarray/_native)
