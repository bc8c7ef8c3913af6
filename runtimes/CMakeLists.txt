# torchd_runtime(NAME) builds the folder NAME as a plug-in. Like a user's, it sees only the public
# header and links to nothing of ours.
function(torchd_runtime name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(runtime_${name} MODULE ${sources})
  target_include_directories(runtime_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(runtime_${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(runtime_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR}/runtimes)
  install(TARGETS runtime_${name} DESTINATION ${TORCHD_LIB}/runtimes)
endfunction()

torchd_runtime(onnx)
target_link_libraries(runtime_onnx PRIVATE PkgConfig::jansson)

# torchd_shared(NAME) builds the folder NAME as what several plug-ins share.
function(torchd_shared name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(runtimes_${name} STATIC ${sources})
  target_include_directories(runtimes_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
endfunction()

torchd_shared(torch)
target_link_libraries(runtimes_torch PUBLIC PkgConfig::jansson PkgConfig::archive)
torchd_shared(llama2c)

torchd_runtime(llama)
target_sources(runtime_llama PRIVATE llama/catch.cpp)
target_link_libraries(runtime_llama PRIVATE runtimes_llama2c Threads::Threads)

torchd_runtime(aoti)
target_link_libraries(runtime_aoti PRIVATE runtimes_torch runtimes_llama2c)
# Every compiled model needs libtorch.so, which is empty but pulls in all of CUDA. Under that name
# the plug-in stands in for it.
target_link_options(runtime_aoti PRIVATE -Wl,-soname,libtorch.so)

# Without its shim this plug-in is still built, to say what is missing.
include(torchscript/Shim.cmake)
torchd_runtime(torchscript)
target_link_libraries(runtime_torchscript PRIVATE runtimes_torch)
target_compile_definitions(runtime_torchscript PRIVATE TORCHD_SHIM_TORCH="${shim_torch}")

# For `torchd doctor`: the release of llama-cpp-python whose interface runtimes/llama/api.h declares.
file(STRINGS llama/library.h package REGEX "define LCPP_PACKAGE")
string(REGEX MATCH "[0-9.]+" llama_version "${package}")
file(WRITE ${TORCHD_LIB_DIR}/runtimes/llama.version "${llama_version}\n")
install(FILES ${TORCHD_LIB_DIR}/runtimes/llama.version DESTINATION ${TORCHD_LIB}/runtimes)
