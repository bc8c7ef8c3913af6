# The real src/model and src/sched. The linker sends their calls of these functions to stand-ins.
set(replaced
    td_now_us td_timer_new td_timer_set td_timer_advance td_timer_free td_log_wants td_log_at
    td_launch td_gate_unmap td_child_kill
    td_channel_flush_soon td_channel_pause td_channel_drain td_channel_close)
list(TRANSFORM replaced PREPEND LINKER:--wrap=)

add_executable(simulation callers.c history.c loop.c main.c pools.c processes.c)
target_include_directories(simulation PRIVATE ..)
target_link_libraries(simulation td_model PkgConfig::cmocka m)
target_link_options(simulation PRIVATE ${replaced})
set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
add_test(NAME simulation COMMAND simulation)
set_tests_properties(simulation PROPERTIES TIMEOUT 120)
