PYTHON ?= python3
VENV := $(CURDIR)/.venv
# DVC runs each stage through the shell, which must find datakit.
export PATH := $(VENV)/bin:$(PATH)
export PIP_CONSTRAINT := constraints.txt
BIN := "$(VENV)/bin"
# pip leaves an editable install uncompiled, and Numba would compile during the first run.
WARM_UP := $(BIN)/python -m compileall -q src && \
	$(BIN)/python -c "import datakit.lineage as lineage; lineage.warm_up()"

.PHONY: all test lint study bench peers browser
.NOTPARALLEL:

all: .venv/.installed .dvc/config.local
	$(BIN)/dvc repro
	$(BIN)/datakit results

test: lint browser
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

study: .venv/.installed-dev
	@test -f "studies/$(NAME)/dvc.yaml" || { echo "Set NAME to one of:" $$(ls studies); exit 2; }
	@test -d "$(DATAKIT_DATA)" || { echo "Set DATAKIT_DATA to the folder of datasets."; exit 2; }
	mkdir -p "studies/$(NAME)/data"
	while read -r link dataset; do \
		ln -sfn "$$(cd "$(DATAKIT_DATA)" && pwd)/$$dataset" "studies/$(NAME)/data/$$link"; \
	done < "studies/$(NAME)/links.txt"
	cd "studies/$(NAME)" && $(BIN)/dvc repro && $(BIN)/datakit results

# Every speed benchmark, or those named, as in: make bench ONLY="ingest splits"
bench: .venv/.installed-dev peers
	@$(BIN)/python -m benchmarks $(ONLY)

peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/peers.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	echo '*' > .venv-peers/.gitignore
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	touch $@

# The report's tests drive the system's Chromium, or else Playwright's own.
browser: .venv/.installed-dev
	@command -v chromium >/dev/null || if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]; \
	then apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; \
	else $(BIN)/playwright install chromium; fi

# A zip download has no git repository, and DVC must be told so.
.dvc/config.local: | .venv/.installed
	@test -e .git || $(BIN)/dvc config --local core.no_scm true

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# An install copies dvc.yaml and params.yaml, as the template that `datakit init` writes.
.venv/.installed: .venv/pyvenv.cfg pyproject.toml constraints.txt dvc.yaml params.yaml
	$(BIN)/pip install --quiet --editable .
	$(WARM_UP)
	touch $@

.venv/.installed-dev: .venv/pyvenv.cfg pyproject.toml constraints.txt dvc.yaml params.yaml
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(WARM_UP)
	touch $@ .venv/.installed
