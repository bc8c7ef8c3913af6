torchd_component(check td_trial m)

add_executable(torchd-check main.c)
target_link_libraries(torchd-check td_check)
set_target_properties(torchd-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-check DESTINATION ${TORCHD_LIB})
