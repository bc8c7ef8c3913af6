# tests/unit/FOLDER/test_X.c tests src/FOLDER, and links only that.
torchd_require(cmocka cmocka>=1.1)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${folder}_${name} ${source})
  target_include_directories(${folder}_${name} PRIVATE .)
  target_link_libraries(${folder}_${name} td_${folder} PkgConfig::cmocka m)
  add_test(NAME ${folder}/${name} COMMAND ${folder}_${name})
  set_tests_properties(${folder}/${name} PROPERTIES TIMEOUT 60)
endforeach()

add_subdirectory(simulation)
