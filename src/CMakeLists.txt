torchd_require(jansson jansson>=2.14)

torchd_component(base PkgConfig::jansson Threads::Threads)
torchd_component(wire td_base)
