torchd_require(curl libcurl>=7.88)
torchd_component(trial td_cli PkgConfig::curl)
