# Not installed.
add_executable(grpc-load grpc_load.c)
target_link_libraries(grpc-load PkgConfig::nghttp2)
add_executable(bare-echo bare_echo.c)
foreach(tool grpc-load bare-echo)
  target_include_directories(${tool} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${tool} td_base)
  set_target_properties(${tool} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
endforeach()
