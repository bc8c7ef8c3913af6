torchd_component(tune td_trial m)

add_executable(torchd-bench main.c)
target_link_libraries(torchd-bench td_tune)
set_target_properties(torchd-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-bench DESTINATION ${TORCHD_LIB})
