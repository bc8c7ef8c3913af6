torchd_component(saved td_tensor PkgConfig::zlib)
