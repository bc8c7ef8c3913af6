torchd_require(jpeg libjpeg>=2.1)
torchd_require(png libpng>=1.6)
torchd_require(webp libwebp>=1.2)
torchd_require(nettle nettle>=3.8)

torchd_component(image td_base PkgConfig::jpeg PkgConfig::png PkgConfig::webp PkgConfig::nettle m)

# A module, so that only the workers that take images pay for loading the decoders.
add_library(image_module MODULE module.c)
target_link_libraries(image_module PRIVATE td_image)
set_target_properties(image_module PROPERTIES PREFIX "" OUTPUT_NAME image
                      LIBRARY_OUTPUT_DIRECTORY ${TORCHD_LIB_DIR})
install(TARGETS image_module DESTINATION ${TORCHD_LIB})

# For the benchmark; not installed.
add_executable(time-image main.c)
target_link_libraries(time-image td_image)
set_target_properties(time-image PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
