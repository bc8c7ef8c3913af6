# Not installed.
add_executable(grpc-load grpc_load.c)
target_include_directories(grpc-load PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(grpc-load td_base PkgConfig::nghttp2)
set_target_properties(grpc-load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
