PYTHON ?= python3
TARGET ?= embedded
BIN := .venv/bin
NATIVE := $(shell find native -name '*.cpp' -o -name '*.hpp')
BUILD_INPUTS := CMakeLists.txt $(NATIVE) $(shell find native -name CMakeLists.txt) \
	$(wildcard p4src/shared/*.p4 controller/mobius/pipeline/*.json) \
	$(shell find controller/mobius/embedded -name '*.py')

# Where ccache is in use, checkouts share what it holds.
export CCACHE_BASEDIR ?= $(CURDIR)

# A newer compiler's new warning stops `make test`, and nothing else.
WERROR := $(if $(filter test,$(MAKECMDGOALS)),ON,OFF)

.PHONY: build test lint format
build: .venv/built-werror-$(WERROR)

.venv/ready: pyproject.toml system-packages.txt
	scripts/system-packages
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check scikit-build-core nanobind 'setuptools>=70.1'
	touch $@

.venv/built-werror-$(WERROR): .venv/ready $(BUILD_INPUTS)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-build-isolation \
		-C build-dir=build/native -C cmake.define.MOBIUS_WERROR=$(WERROR) --editable '.[dev]'
	touch $@ .venv/built-werror-OFF

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --cache-dir build/imports
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE) $(wildcard fuzz/*.cpp bench/*.c)

format:
	$(BIN)/ruff check --fix --quiet . || true
	$(BIN)/ruff format --quiet .
	@$(BIN)/clang-format -i $(NATIVE) $(wildcard fuzz/*.cpp bench/*.c)

test: lint
	-scripts/system-packages tests/system-packages.txt
	$(BIN)/pytest --numprocesses=4 --dist=loadfile --no-loadscope-reorder

.PHONY: ptf
ptf: build
	scripts/system-packages tests/system-packages.txt
	TARGET=$(TARGET) $(if $(filter tofino,$(TARGET)),,$(BIN)/python -m mobius.topologies.network) \
		$(BIN)/pytest ptf $(PTF_OPTIONS)

# `make bench BENCH="switch streams"` runs some of them. Modules that start with _ are shared code.
BENCH ?= $(filter-out compare soak,$(basename $(notdir $(wildcard bench/[a-z]*.py))))
.PHONY: bench
bench: build
	@status=0; for name in $(BENCH); do $(BIN)/python -m bench.$$name || status=1; done; exit $$status

.PHONY: p4
p4:
	$(PYTHON) -m scripts.compile_p4

.PHONY: demo schema answers
demo: build
	$(BIN)/mobius scan -r examples/demo.pcap -S examples/demo.rules -l out/demo

schema: build
	$(BIN)/python -m mobius.policy.schema > docs/policy.schema.json

# What BMv2 does with the differential test's packets. Needed when the switch's behaviour changes.
answers: build
	PYTHONPATH=tests $(BIN)/python -m switch.differential

.PHONY: tofino
tofino: build
	$(BIN)/python -m scripts.compile_tofino $(if $(LOOP_PORTS),--loop-ports $(LOOP_PORTS))
