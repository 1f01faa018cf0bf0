# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
# Tests spend much of their time waiting for a control plane, so four suit even two cores.
JOBS ?= 4
SPREAD := --dist loadfile --no-loadscope-reorder
# DuckDB plans a query in very many small allocations, for which jemalloc takes a sixth less time.
# The servers, which are written in Go, collect their garbage less often and use one core each.
THRIFT := LD_PRELOAD=$(firstword $(wildcard /usr/lib/*/libjemalloc.so.2)) GOGC=400 GOMAXPROCS=1

.PHONY: demo test programs test-lowest differential lint format bench

demo: .venv/.installed
	$(BIN)/resettle demo

test: .venv/.installed-dev
	@# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the source again.
	$(BIN)/python -m compileall -q pipeline
	$(THRIFT) $(BIN)/pytest --numprocesses $(JOBS) $(SPREAD) $(ARGS)

# Tests install each server on first use, and wait for it. This downloads all side by side.
programs: .venv/.installed-dev
	$(BIN)/python -m tests.support.programs

# The same tests in a venv of their own, with each lower bound of pyproject.toml taken as a pin.
LOWEST ?= build/lowest
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest --numprocesses $(JOBS) $(SPREAD) $(ARGS)

# The long runs of the tests that set the model against a real control plane.
differential: .venv/.installed-dev
	$(BIN)/python -m tests.differential
	RESETTLE_ROLLOUT_SEEDS=0-400 $(BIN)/pytest -s tests/manifests/test_rollouts_on_a_cluster.py
ifdef KARPENTER
	$(MAKE) under-karpenter
	$(BIN)/python -m tests.differential.autoscaled retirement karpenter --clusters 1
endif
ifdef CLUSTER_AUTOSCALER
	$(MAKE) under-cluster-autoscaler
endif

# docs/development.md says how each autoscaler is named by its path.
under-%: .venv/.installed-dev
	$(BIN)/python -m tests.differential.autoscaled growth $*
	$(BIN)/python -m tests.differential.autoscaled held $*
	$(BIN)/python -m tests.differential.reserve --autoscaler $*

# benchmarks/README.md lists the variables.
flag = $(if $(2),--$(1) $(2))
bench: .venv/.installed-dev
	@$(BIN)/python -m benchmarks $(call flag,parts,$(PARTS)) $(call flag,peer,$(PEER)) \
		$(call flag,seed,$(SEED)) $(call flag,runs,$(RUNS)) $(call flag,shapes,$(SHAPES)) \
		$(call flag,live-nodes,$(LIVE_NODES)) $(call flag,dump-nodes,$(DUMP_NODES)) \
		$(call flag,shape-nodes,$(SHAPE_NODES)) $(call flag,loading-nodes,$(LOADING_NODES)) \
		$(call flag,evictions,$(EVICTIONS)) $(call flag,quality-nodes,$(QUALITY_NODES)) \
		$(call flag,quality-seeds,$(QUALITY_SEEDS)) $(call flag,apply-nodes,$(APPLY_NODES)) \
		$(call flag,command-nodes,$(COMMAND_NODES)) $(call flag,snapshots,$(SNAPSHOTS)) \
		$(call flag,trace,$(TRACE)) $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: .venv/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "resettle needs Python 3.11 or later: try make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@

$(LOWEST)/.installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE 's/^    "([a-z0-9-]+)[^>]*>=([0-9.]+).*/\1==\2/p' pyproject.toml > $(LOWEST)/pins.txt
	sed -n '/^# Tests/,/^$$/p' requirements-dev.txt >> $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --requirement $(LOWEST)/pins.txt --editable .
	touch $@
