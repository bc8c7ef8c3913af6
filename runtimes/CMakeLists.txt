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

# What the two runtimes of PyTorch share.
file(GLOB sources CONFIGURE_DEPENDS torch/*.c)
add_library(runtimes_torch STATIC ${sources})
target_include_directories(runtimes_torch PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(runtimes_torch PUBLIC PkgConfig::jansson PkgConfig::archive)

torchd_runtime(aoti)
target_link_libraries(runtime_aoti PRIVATE runtimes_torch)
# Every compiled model needs libtorch.so, which is empty but pulls in all of CUDA. Under that name
# the plug-in stands in for it.
target_link_options(runtime_aoti PRIVATE -Wl,-soname,libtorch.so)

# Without its shim this plug-in is still built, to say what is missing.
include(torchscript/Shim.cmake)
torchd_runtime(torchscript)
target_link_libraries(runtime_torchscript PRIVATE runtimes_torch)
target_compile_definitions(runtime_torchscript PRIVATE TORCHD_SHIM_TORCH="${shim_torch}")
