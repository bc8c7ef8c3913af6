torchd_require(jansson jansson>=2.14)
torchd_require(uv libuv>=1.44)
torchd_require(yaml yaml-0.1>=0.2.5)
torchd_require(pcre2 libpcre2-8>=10.42)
torchd_require(archive libarchive>=3.6)
torchd_require(zlib zlib>=1.2.13)
torchd_require(microhttpd libmicrohttpd>=0.9.75)
torchd_require(nghttp2 libnghttp2>=1.52)
torchd_require(gnutls gnutls>=3.7)

torchd_component(base PkgConfig::jansson PkgConfig::zlib Threads::Threads)
torchd_component(wire td_base)
torchd_component(sched td_base)
torchd_component(metrics td_config td_io)
torchd_component(io td_wire PkgConfig::uv)
torchd_component(config td_base PkgConfig::yaml PkgConfig::pcre2)
torchd_component(archive td_config PkgConfig::archive PkgConfig::zlib)
torchd_component(trace td_metrics)
torchd_component(model td_archive td_io td_metrics td_sched td_trace)
torchd_component(workflow td_model)
torchd_component(net td_config td_io PkgConfig::microhttpd PkgConfig::gnutls)
torchd_component(grpc td_net PkgConfig::nghttp2 PkgConfig::protobuf_c)
torchd_protos(services descriptors.proto health.proto oip.proto reflection.proto
              reflection_v1alpha.proto torchserve_inference.proto torchserve_management.proto
              torchserve_oip.proto)
add_subdirectory(${PROJECT_SOURCE_DIR}/console ${PROJECT_BINARY_DIR}/console)
torchd_component(api td_console td_grpc td_services td_workflow)
torchd_component(usage td_config)
torchd_component(cli td_api td_usage)

add_executable(torchd cli/main.c)
target_link_libraries(torchd td_cli)
set_target_properties(torchd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TORCHD_BIN_DIR})
install(TARGETS torchd DESTINATION bin)

# The binary tells by the name that it is called by which of TorchServe's commands to be.
file(MAKE_DIRECTORY ${TORCHD_BIN_DIR})
foreach(name torchserve torch-model-archiver torch-workflow-archiver)
  file(CREATE_LINK torchd ${TORCHD_BIN_DIR}/${name} SYMBOLIC)
  install(FILES ${TORCHD_BIN_DIR}/${name} DESTINATION bin)
endforeach()

# The binary prints its own man page and completion scripts: the file, then the arguments.
set(pages)
foreach(row "man/man1/torchd.1;reference;man"
            "bash-completion/completions/torchd;completion;bash"
            "zsh/site-functions/_torchd;completion;zsh"
            "fish/vendor_completions.d/torchd.fish;completion;fish")
  list(POP_FRONT row file)
  get_filename_component(folder share/${file} DIRECTORY)
  set(page ${PROJECT_BINARY_DIR}/share/${file})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  add_custom_command(OUTPUT ${page} COMMAND torchd ${row} > ${page} DEPENDS torchd VERBATIM)
  install(FILES ${page} DESTINATION ${folder})
  list(APPEND pages ${page})
endforeach()
add_custom_target(pages ALL DEPENDS ${pages})
