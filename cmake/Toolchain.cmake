# Language levels, warnings, hardening and sanitizers, for every target.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Assertions guard our own invariants and stay on.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Without the check, CMake leaves -pie to the compiler's default.
include(CheckPIESupported)
check_pie_supported()
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _GLIBCXX_ASSERTIONS TORCHD_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Wall -Wextra $<$<BOOL:${TORCHD_WERROR}>:-Werror> -Wshadow -Wconversion -Wformat=2 -Wvla
  -fstack-protector-strong -fstack-clash-protection -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
add_link_options(-Wl,--as-needed -Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection=full)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_compile_options(-mbranch-protection=standard)
endif()

if(TORCHD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)
endif()
if(TORCHD_FUZZ)
  # CI does not build with clang, so a warning that only clang gives must not stop a run.
  add_compile_options(-fsanitize=fuzzer-no-link -Wno-error)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# torchd_require(NAME SPEC) gives the target PkgConfig::NAME.
macro(torchd_require name spec)
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET GLOBAL ${spec})
endmacro()

# torchd_component(FOLDER LIBRARIES...) makes td_FOLDER of the sources in src/FOLDER.
function(torchd_component folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.c
       ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(td_${folder} STATIC ${sources})
  target_include_directories(td_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src
                                                 ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(td_${folder} PUBLIC ${ARGN})
endfunction()
