torchd_require(curl libcurl>=7.88)
torchd_protos(otlp_messages otlp.proto)
torchd_component(otlp td_trace td_otlp_messages PkgConfig::curl)

add_executable(torchd-otlp main.c)
target_link_libraries(torchd-otlp td_otlp)
set_target_properties(torchd-otlp PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-otlp DESTINATION ${TORCHD_LIB})
