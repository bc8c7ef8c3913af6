torchd_require(curl libcurl>=7.88)
torchd_component(fetch td_archive PkgConfig::curl PkgConfig::gnutls)

add_executable(torchd-fetch main.c)
target_link_libraries(torchd-fetch td_fetch)
set_target_properties(torchd-fetch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS torchd-fetch DESTINATION ${TORCHD_LIB})
