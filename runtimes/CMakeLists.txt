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
