torchd_component(remote td_trial)

add_executable(torchd-remote main.c)
target_link_libraries(torchd-remote td_remote)
set_target_properties(torchd-remote PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-remote DESTINATION ${TORCHD_LIB})
