torchd_component(language td_tensor PkgConfig::nettle m)
