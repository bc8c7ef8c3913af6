torchd_require(protobuf_c libprotobuf-c>=1.4)
find_program(PROTOC protoc REQUIRED)

# torchd_protos(NAME FILES...) makes td_NAME of files in proto/. Their headers are FILE.pb-c.h, and
# NAME.descriptors.inc lists the bytes of their descriptor set, which reflection serves.
function(torchd_protos name)
  set(out ${PROJECT_BINARY_DIR}/generated/${name})
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/proto/ OUTPUT_VARIABLE inputs)
  list(TRANSFORM ARGN REPLACE "(.*)\\.proto$" "${out}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
  add_custom_command(
    OUTPUT ${sources} ${out}/${name}.descriptors.inc
    COMMAND ${PROTOC} -I ${PROJECT_SOURCE_DIR}/proto --c_out=${out}
            --descriptor_set_out=${out}/descriptors ${inputs}
    COMMAND sh -c "od -An -v -tu1 descriptors | sed 's/[0-9][0-9]*/&,/g' >${name}.descriptors.inc"
    WORKING_DIRECTORY ${out}
    DEPENDS ${inputs}
    VERBATIM)
  file(MAKE_DIRECTORY ${out})
  add_library(td_${name} STATIC ${sources})
  target_include_directories(td_${name} SYSTEM PUBLIC ${out})
  target_compile_options(td_${name} PRIVATE -w)
  target_link_libraries(td_${name} PUBLIC PkgConfig::protobuf_c)
  # The linter needs the headers, and nothing else that is built.
  add_dependencies(generated td_${name})
endfunction()

add_custom_target(generated)
