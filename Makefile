PYTHON ?= python3
BIN := .venv/bin
# The folder that holds workloads.py, cases.json and corpus/, for the checks that use them.
SHARED ?= ../shared
WITH_TOOLS := PATH="$(CURDIR)/.venv/seaweedfs/bin:$(CURDIR)/.venv/compose/bin:$$PATH"
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

.PHONY: serve test test-scale test-browser lint clients check-clients test-image check-install check-corpus bench bench-width bench-operating bench-spreading calibration figures

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: .venv/.runtime
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

.PRECIOUS: .venv/.%

serve: .venv/.runtime
	$(BIN)/detserve serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -q $(ARGS)

.venv/seaweedfs: | .venv/.runtime
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge seaweedfs

# These three start PostgreSQL, which must be installed, and an S3 server and a Dask cluster.
test-scale: .venv/.dev .venv/seaweedfs
	$(WITH_TOOLS) $(BIN)/pytest -q tests/scale $(ARGS)

bench-operating: .venv/.dev .venv/seaweedfs
	$(WITH_TOOLS) $(TIMED) -m benchmarks.operating

bench-spreading: .venv/.dev .venv/seaweedfs
	$(WITH_TOOLS) $(TIMED) -m benchmarks.spreading

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/detserve schema | diff -u openapi/openapi.json - || { echo "Run 'make clients'."; exit 1; }

openapi/typescript/node_modules: openapi/typescript/package.json
	cd $(@D) && npm install --silent --no-audit --no-fund
	touch $@

clients: .venv/.dev openapi/typescript/node_modules
	$(BIN)/detserve schema > openapi/openapi.json
	PATH="$(CURDIR)/$(BIN):$$PATH" openapi/generate

check-clients: clients
	@test -z "$$(git status --porcelain openapi)" || { git status --short openapi; echo "Commit these."; exit 1; }
	cd openapi/typescript && npm run --silent check
	$(BIN)/python -m tests.check_typescript

# Needs Chromium. Set SCREENSHOTS to a folder to keep pictures of the page.
test-browser: .venv/.dev
	$(BIN)/pytest -q tests/browser $(ARGS)

.venv/compose: | .venv/.runtime
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge docker-compose

# Needs root, buildah, debootstrap, iproute2 and PostgreSQL.
test-image: .venv/.dev .venv/seaweedfs .venv/compose
	$(WITH_TOOLS) $(BIN)/pytest -q tests/image $(ARGS)

check-install: .venv/.dev
	$(BIN)/python -m tests.check_install

check-corpus: .venv/.dev
	$(BIN)/python -m benchmarks.corpus $(SHARED)

# CHOLMOD is GPL and PyPI has no build of it, so it gets an environment of its own.
.venv/cholmod: | .venv/.runtime
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge 'scikit-sparse=0.4'

bench: .venv/.peers .venv/cholmod
	CHOLMOD_PYTHON=.venv/cholmod/bin/python $(TIMED) -m benchmarks.speed $(SHARED)

bench-width: .venv/.bench
	$(TIMED) -m benchmarks.width

calibration: .venv/.bench
	$(BIN)/python -m benchmarks.calibration $(SHARED)

figures: .venv/.bench
	$(BIN)/python -m benchmarks.identities
	$(BIN)/python -m benchmarks.series
