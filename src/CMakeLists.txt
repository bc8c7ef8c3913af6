torchd_require(jansson jansson>=2.14)
torchd_require(uv libuv>=1.44)

torchd_component(base PkgConfig::jansson Threads::Threads)
torchd_component(wire td_base)
torchd_component(sched td_base)
torchd_component(metrics td_base)
torchd_component(io td_wire PkgConfig::uv)
