torchd_component(doctor td_cli td_worker)

add_executable(torchd-doctor main.c)
target_link_libraries(torchd-doctor td_doctor)
set_target_properties(torchd-doctor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-doctor DESTINATION ${TORCHD_LIB})
