# The build tree and an installed tree share one layout, which the binary finds from its own path:
#   bin/torchd, and links to it with the names of TorchServe's commands
#   lib/torchd/torchd-worker, and the other programs and libraries that torchd runs and torchd-fetch
#   lib/torchd/runtimes/NAME.so
#   lib/torchd/python/
set(TORCHD_LIB lib/torchd)
set(TORCHD_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(TORCHD_LIB_DIR ${PROJECT_BINARY_DIR}/${TORCHD_LIB})

file(MAKE_DIRECTORY ${TORCHD_LIB_DIR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${TORCHD_LIB_DIR}/python SYMBOLIC)
install(DIRECTORY python DESTINATION ${TORCHD_LIB} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY include/torchd DESTINATION include)

# Not installed: only a build tree knows the environment that make made.
list(JOIN TORCHD_ENVIRONMENTS "\n" environments)
file(WRITE ${TORCHD_LIB_DIR}/environments "${environments}\n")
