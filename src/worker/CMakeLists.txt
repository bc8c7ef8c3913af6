torchd_component(worker td_language td_saved td_wire ${CMAKE_DL_LIBS})

add_executable(torchd-worker main.c)
target_link_libraries(torchd-worker td_worker)
set_target_properties(torchd-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-worker DESTINATION ${TORCHD_LIB})
