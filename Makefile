# A thin front over the CMake presets. `make help` lists the targets.
TIME ?= 60
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTHON := build/venv/bin/python
VENV := build/venv/installed

# $(call build,PRESET,FOLDER,FLAGS): configures the first time, then builds.
# CCACHE_BASEDIR lets the wheel share its objects with the default build, where ccache is in use.
# For that the two folders must lie at the same depth.
build = { test -f $(2)/Makefile -o -f $(2)/build.ninja || cmake --preset $(1); } && \
	CCACHE_BASEDIR="$(CURDIR)/$(2)" MAKEFLAGS=--no-print-directory cmake --build $(2) --parallel $(JOBS) $(3)

.PHONY: nucert install wheel portable-wheel engines real-bugs gpu-kit certify test test-full fuzz \
	coverage bench lint help command everything fuzzers package run-tests
.NOTPARALLEL:

nucert: ## Build build/bin/nucert and the libraries
	@tools/dependencies.sh build
	@$(call build,default,build,--target nucert_installed)

install: nucert ## Install them under PREFIX
	cmake --install build --prefix "$(PREFIX)"

wheel: $(VENV) ## Build a Python wheel for this system, in build/wheel/dist
	rm -rf build/wheel/dist
	CCACHE_BASEDIR="$(CURDIR)/build-wheel" $(PYTHON) -m pip wheel --quiet --no-deps \
		--no-build-isolation --wheel-dir build/wheel/dist --config-settings build-dir=build-wheel .

portable-wheel: ## Build and check one for any Linux with glibc 2.28, in build/portable/dist
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) tools/portable-wheel.sh
	tools/check-wheel.sh build/portable/dist/*.whl build/portable/env/bin/python

certify: command ## Certify the production sampler
	build/bin/nucert certify

test: everything fuzzers package run-tests ## Run the tests, replay the fuzz corpus and fuzz briefly

run-tests:
	ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error
	rm -rf build/fuzz/test
	build/bin/nucert fuzz --time 40 --seed 1 --work build/fuzz/test
	$(PYTHON) -m pytest -q
	@tools/llama-server.sh check

test-full: everything fuzzers package ## Also the slow checks; TIER=long adds those that take hours
	tools/test-full.sh

fuzz: command fuzzers ## Run a campaign of TIME seconds
	build/bin/nucert fuzz --time $(TIME)

coverage: ## Report what the fuzz corpus covers, in build/coverage/html
	@tools/dependencies.sh build test
	@$(call build,coverage,build/coverage,--target sampler_fuzzers)
	tools/coverage.sh

bench: command package ## Measure the sampler and the time to a verdict; LLAMA=PREFIX and BENCH_PYTHON=PYTHON add peers
	@cmake --preset default -DNUCERT_LLAMA="$(LLAMA)" >/dev/null
	@$(call build,default,build,--target nucert-bench)
	$(or $(BENCH_PYTHON),$(PYTHON)) bench/run.py build/bin/nucert-bench build/bench-results

engines: nucert wheel ## Install real engines and certify them; ONLY=NAME picks some
	tools/engines.sh $(ONLY)

real-bugs: nucert wheel ## Certify published samplers with known bugs, and their fixes
	tools/real-bugs.sh $(ONLY)

gpu-kit: wheel ## Build build/gpu-kit, which certifies samplers on an H100 with no network
	$(PYTHON) tools/gpu_kit.py build/wheel/dist/*.whl

lint: $(VENV) ## Check formatting, and run the linters and the type checker
	@tools/dependencies.sh build test lint
	tools/lint.sh

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

command:
	@tools/dependencies.sh build
	@$(call build,default,build,--target nucert)

everything:
	@tools/dependencies.sh build test python
	@$(call build,default,build)

fuzzers:
	@tools/dependencies.sh build test
	@$(call build,fuzz,build/fuzz)

package: wheel
	$(PYTHON) -m pip install --quiet --no-deps --force-reinstall build/wheel/dist/*.whl

$(VENV): requirements-dev.txt
	@tools/dependencies.sh build test python
	python3 -m venv build/venv
	build/venv/bin/pip install --quiet -r requirements-dev.txt
	touch $@
