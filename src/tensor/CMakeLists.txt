torchd_require(simdjson simdjson>=3.0)

torchd_component(tensor td_base PkgConfig::simdjson PkgConfig::nettle m)
