torchd_require(simdjson simdjson>=3.0)

find_package(dragonbox 1.1 REQUIRED)
torchd_component(tensor td_base dragonbox::dragonbox PkgConfig::simdjson PkgConfig::nettle m)
