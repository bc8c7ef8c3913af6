cmake_minimum_required(VERSION 3.20)
project(torchd VERSION 0.1.0 LANGUAGES C CXX)

option(TORCHD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TORCHD_TESTS "Build the unit tests (needs cmocka)" OFF)
set(TORCHD_ENVIRONMENTS "" CACHE STRING
    "Python prefixes in which this build tree also looks for a runtime's library")

include(cmake/Toolchain.cmake)
include(cmake/Layout.cmake)
include(cmake/Protobuf.cmake)

# A folder may use only those that it links, so dependencies point one way.
add_subdirectory(src)
add_subdirectory(src/check)
add_subdirectory(src/doctor)
add_subdirectory(src/export)
add_subdirectory(src/fetch)
add_subdirectory(src/otlp)
add_subdirectory(src/tensor)
add_subdirectory(src/image)
add_subdirectory(src/language)
add_subdirectory(src/saved)
add_subdirectory(src/worker)
add_subdirectory(runtimes)
add_subdirectory(bench)

if(TORCHD_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
