torchd_component(export td_cli)

add_executable(torchd-export main.c)
target_link_libraries(torchd-export td_export)
set_target_properties(torchd-export PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-export DESTINATION ${TORCHD_LIB})
