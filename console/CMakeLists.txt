# td_console gives console_files.inc, which has a C initializer for each file here.
file(GLOB files CONFIGURE_DEPENDS *.html *.css *.js *.svg)
set(table ${CMAKE_CURRENT_BINARY_DIR}/console_files.inc)
add_custom_command(
  OUTPUT ${table}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DTABLE=${table} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${files} embed.cmake
  VERBATIM)
add_library(td_console INTERFACE ${table})
target_include_directories(td_console SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(generated td_console)
