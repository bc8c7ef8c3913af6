# Builds the shim if TORCHD_TORCH is a torch with headers, and sets shim_torch to its version.
set(TORCHD_TORCH "" CACHE PATH "The torch to build TorchScript for: .../site-packages/torch")

set(shim_torch "")
set(version_header ${TORCHD_TORCH}/include/torch/headeronly/version.h)
if(NOT EXISTS ${version_header})
  set(version_header ${TORCHD_TORCH}/include/torch/csrc/api/include/torch/version.h)
endif()
if(TORCHD_TORCH AND EXISTS ${version_header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
  file(STRINGS ${version_header} numbers REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
  list(TRANSFORM numbers REPLACE "[^0-9]" "")
  list(JOIN numbers . shim_torch)
endif()

# Earlier wheels use libstdc++'s old ABI.
if(NOT shim_torch VERSION_GREATER_EQUAL 2.7)
  set(shim_torch "")
  message(NOTICE "TorchScript is left out: found no torch 2.7 or later. To build it, "
                 "`pip install torch`, or `make TORCH=.../site-packages/torch`.")
endif()
file(WRITE ${TORCHD_LIB_DIR}/runtimes/torchscript.version "${shim_torch}\n")
install(FILES ${TORCHD_LIB_DIR}/runtimes/torchscript.version DESTINATION ${TORCHD_LIB}/runtimes)
if(NOT shim_torch)
  return()
endif()

add_library(torchscript_shim MODULE ${CMAKE_CURRENT_LIST_DIR}/shim.cpp)
target_include_directories(torchscript_shim PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(torchscript_shim SYSTEM PRIVATE ${TORCHD_TORCH}/include)
# It spends no time of its own, and debugging information for torch's headers takes megabytes.
target_compile_options(torchscript_shim PRIVATE -O1 -g1)
# libtorch is not instrumented, and its inline functions must match it.
target_compile_options(torchscript_shim PRIVATE -fno-sanitize=all)
# No run path: the plug-in has opened the user's own copies of these by then.
target_link_libraries(torchscript_shim PRIVATE ${TORCHD_TORCH}/lib/libtorch_cpu.so
                                               ${TORCHD_TORCH}/lib/libc10.so)
set_target_properties(torchscript_shim PROPERTIES PREFIX "" OUTPUT_NAME torchscript-shim
                      CXX_STANDARD 20 SKIP_BUILD_RPATH ON
                      LIBRARY_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR}/runtimes)
install(TARGETS torchscript_shim DESTINATION ${TORCHD_LIB}/runtimes)
