# What `make wheel` gives scikit-build-core in place of the source: a project that only installs a
# finished build. So the wheel holds the programs that the tests ran, and compiles nothing twice.
cmake_minimum_required(VERSION 3.20)
project(torchd LANGUAGES NONE)

set(TORCHD_BUILD "" CACHE PATH "The build folder to install")
install(SCRIPT ${TORCHD_BUILD}/cmake_install.cmake)
