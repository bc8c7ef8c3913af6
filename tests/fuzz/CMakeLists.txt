# With TORCHD_FUZZ a target is a libFuzzer program. Without, it is a test that replays its corpus.
add_library(fuzz_shared OBJECT fuzz.c)
target_link_libraries(fuzz_shared PUBLIC td_base)
target_include_directories(fuzz_shared PUBLIC . ${PROJECT_SOURCE_DIR}/runtimes)
if(NOT TORCHD_FUZZ)
  target_sources(fuzz_shared PRIVATE replay.c)
endif()

# torchd_fuzz(NAME LIBRARIES...) builds targets/NAME.c.
function(torchd_fuzz name)
  add_executable(fuzz_${name} targets/${name}.c)
  target_link_libraries(fuzz_${name} fuzz_shared ${ARGN})
  # Beside lib/, which a model's host looks for.
  set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  if(TORCHD_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_test(NAME fuzz/${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}.txt)
    set_tests_properties(fuzz/${name} PROPERTIES TIMEOUT 60)
  endif()
endfunction()

torchd_fuzz(properties td_config)
torchd_fuzz(frames td_model -Wl,--wrap=td_child_spawn)
torchd_fuzz(grpc td_grpc)
torchd_fuzz(oip td_tensor)
torchd_fuzz(npy td_tensor)
torchd_fuzz(saved td_saved)
torchd_fuzz(checkpoint runtimes_llama2c ${CMAKE_DL_LIBS})
target_sources(fuzz_checkpoint PRIVATE ../../runtimes/llama/api.c ../../runtimes/llama/checkpoint.c)
torchd_fuzz(manifest td_archive)
torchd_fuzz(archive td_archive -Wl,--wrap=mkdirat,--wrap=openat,--wrap=linkat,--wrap=unlinkat)

# Each of these holds several smaller parsers.
torchd_fuzz(front td_api -Wl,--wrap=td_grpc_send)
torchd_fuzz(inputs td_worker)
torchd_fuzz(documents td_workflow td_worker runtimes_torch)
target_sources(fuzz_documents PRIVATE ../../runtimes/aoti/inputs.c ../../runtimes/aoti/names.c
               ../../runtimes/aoti/tensors.c ../../runtimes/aoti/shim.c)
