# The short way to each job; CMake does the building. CONTRIBUTING.md describes the targets.
BUILD ?= build
SANITIZE ?= OFF
PREFIX ?= /usr/local
DIST ?= dist
JOBS ?= $(shell nproc)
PYTEST_ARGS ?=
BENCH_ARGS ?=
GPU_ARGS ?=
SOAK_ARGS ?=
FUZZ_ARGS ?=
ANALYZER_NODES ?= 20000
PYTHON ?= python3
TORCH ?= $(shell scripts/find_torch.sh)

# $(call tool,ENVIRONMENT,PROGRAM) is a program of one of the Python environments.
tool = '$(shell scripts/env.sh --path $(1))/bin/$(2)'
pytest = TORCHD_BUILD='$(BUILD)' $(call tool,test,pytest) $(PYTEST_ARGS)
bundle = $(BUILD)/gpu-bundle
c_files = $(shell find $(wildcard src include runtimes tests examples bench) \
                  -name '*.c' -o -name '*.cpp' -o -name '*.h' | sort)

# Configures only when the options have changed, so that a make with nothing to do is quick.
# $(call configure,ON) adds the unit tests.
options = -DTORCHD_TESTS=$(1) -DTORCHD_SANITIZE=$(SANITIZE) -DCMAKE_TARGET_MESSAGES=OFF \
          -DTORCHD_TORCH='$(TORCH)' \
          -DTORCHD_ENVIRONMENTS='$(shell scripts/env.sh --path onnx);$(shell scripts/env.sh --path torch);$(shell scripts/env.sh --path llm)'
configure = echo "$(options)" | cmp -s - '$(BUILD)/options' || { \
            rm -f '$(BUILD)/options' && cmake -S . -B '$(BUILD)' $(options) >/dev/null && \
            echo "$(options)" >'$(BUILD)/options'; }
# CMake's own make gets its jobs from JOBS, not from this one's job server.
compile = env -u MAKEFLAGS -u MAKELEVEL cmake --build '$(BUILD)' --parallel $(JOBS)

.NOTPARALLEL:
.SILENT:
.PHONY: all demo test test-unit test-sanitize test-full test-gpu gpu-bundle lint format bench \
        test-incidents soak overload growth fuzz install wheel torch-headers clean

# These run and check the TorchScript shim against the `torch` environment.
test lint bench: TORCH = $(shell scripts/find_torch.sh --ours)

all:
	scripts/deps.sh build
	$(call configure,OFF)
	$(compile)

demo: all env-onnx
	$(call tool,onnx,python) scripts/demo.py '$(BUILD)/bin/torchd'

# No wheel is made of a sanitized build.
test: env-torch test-unit env-wheel env-archivers env-bare env-onnx env-test env-browser env-models env-onnx-images env-export env-gguf
	scripts/deps.sh curl openssl wrk shells man browser
	$(pytest) -m 'not full' $(if $(filter ON,$(SANITIZE)),--ignore tests/e2e/test_wheel.py)

test-unit:
	scripts/deps.sh build unit
	$(call configure,ON)
	$(compile)
	ctest --test-dir '$(BUILD)' --parallel $(JOBS) --timeout 60 --output-on-failure

test-sanitize:
	$(MAKE) --no-print-directory test BUILD='$(BUILD)-sanitize' SANITIZE=ON

test-full: test env-torchserve env-bench env-oldest env-newest env-llm
	scripts/deps.sh java
	$(pytest) -m full
	$(MAKE) --no-print-directory test-sanitize

test-incidents: all env-test
	scripts/deps.sh curl
	$(pytest) $$(grep '^tests/' tests/incidents.txt)

gpu-bundle: all
	scripts/gpu_bundle.sh '$(BUILD)' '$(bundle)'

# A bundle that was copied here without its build tree runs as it is, installing nothing.
test-gpu:
	if [ -e '$(BUILD)/options' ] || [ ! -d '$(bundle)' ]; then \
	    $(MAKE) --no-print-directory gpu-bundle; fi
	'$(PYTHON)' '$(bundle)/check_gpu.py' $(GPU_ARGS)

# -fno-caret-diagnostics drops the count of the warnings that were hidden in system headers.
lint: env-test env-torch
	scripts/deps.sh build unit format tidy
	clang-format --dry-run --Werror $(c_files)
	$(call tool,test,ruff) check
	$(call tool,test,ruff) format --check
	$(call tool,test,mypy)
	$(call configure,ON)
	$(compile) --target generated >/dev/null
	printf '%s\n' $(filter-out %.h,$(c_files)) | xargs -n 1 -P $(JOBS) \
	    clang-tidy -p '$(BUILD)' --quiet --extra-arg=-fno-caret-diagnostics \
	    $(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES))

format: env-test
	scripts/deps.sh format
	clang-format -i $(c_files)
	$(call tool,test,ruff) check --quiet --select I --fix
	$(call tool,test,ruff) format

bench: env-torch all env-torchserve env-bench env-triton env-mosec env-litserve env-mlserver env-llm
	scripts/deps.sh wrk java
	$(call tool,bench,python) -m bench --build '$(BUILD)' $(BENCH_ARGS)

soak: all env-test
	PYTHONPATH=tests TORCHD_BUILD='$(BUILD)' $(call tool,test,python) -m soak $(SOAK_ARGS)

overload growth: all env-test
	scripts/deps.sh wrk
	$(call tool,test,python) -m bench.$@ --build '$(BUILD)' $(BENCH_ARGS)

fuzz:
	scripts/deps.sh python
	'$(PYTHON)' scripts/fuzz.py --build '$(BUILD)-fuzz' --jobs $(JOBS) $(FUZZ_ARGS)

install: all
	cmake --install '$(BUILD)' --prefix '$(PREFIX)'

# `make wheel TORCH=` leaves TorchScript out, and with it the download of torch.
wheel: TORCH = $(shell scripts/find_torch.sh --wheel)
wheel: $(if $(filter command,$(origin TORCH)),,torch-headers) all env-wheel
	$(call tool,wheel,python) scripts/make_wheel.py '$(BUILD)' '$(DIST)'

torch-headers: env-wheel
	scripts/find_torch.sh --fetch >/dev/null

clean:
	rm -rf '$(BUILD)' '$(BUILD)-sanitize' '$(BUILD)-lint' '$(BUILD)-fuzz'

env-%:
	scripts/env.sh $* >/dev/null
