option(DK_SANITIZE "Use the address and undefined-behaviour sanitizers and the fuzzer. Needs Clang" ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
add_executable(test_kernels test_kernels.cpp ${native}/table/edits.cpp)
target_include_directories(test_kernels SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(test_kernels PRIVATE bitpack)

if(DK_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(settings INTERFACE ${sanitizers} -fsanitize=fuzzer-no-link -O1 -gline-tables-only)
  target_link_options(settings INTERFACE ${sanitizers})
  add_executable(fuzz_decoder fuzz_decoder.cpp)
  target_link_libraries(fuzz_decoder PRIVATE bitpack -fsanitize=fuzzer)
endif()
