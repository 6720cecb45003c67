PYTHON ?= python3
VENV := $(CURDIR)/.venv
# DVC runs each stage through the shell, which must find datakit.
export PATH := $(VENV)/bin:$(PATH)
export PIP_CONSTRAINT := constraints.txt
BIN := "$(VENV)/bin"
# pip leaves an editable install uncompiled, and Numba would compile during the first run.
WARM_UP := $(BIN)/python -m compileall -q src && \
	$(BIN)/python -c "import datakit.lineage as lineage; lineage.warm_up()"
NEED_DATA = test -d "$(DATAKIT_DATA)" || { echo "Set DATAKIT_DATA to the folder of datasets."; exit 2; }

.PHONY: all docs test test-slow pytest lint warm study bench peers browser chromium

all: .venv/.installed .dvc/config.local
	$(WARM_UP)
	$(BIN)/dvc repro
	$(BIN)/datakit results

# Installing, compiling and type checking each use one core, so they run side by side.
test:
	$(MAKE) --jobs=3 --no-print-directory lint pytest

pytest: warm browser .venv-mediapipe/.installed
	$(BIN)/pytest -m "not slow" --numprocesses logical --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder

test-slow: warm
	@$(NEED_DATA)
	$(BIN)/pytest -m slow

warm: .venv/.installed-dev
	$(WARM_UP)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests build the site too, and fail if the reference pages are out of date.
docs: .venv/.installed-dev
	$(BIN)/python -m manual
	@echo "Read it at http://127.0.0.1:8000 with: python3 -m http.server -b 127.0.0.1 -d dist/manual/site"

study: warm
	@test -f "studies/$(NAME)/dvc.yaml" || { echo "Set NAME to one of:" $$(ls studies); exit 2; }
	@$(NEED_DATA)
	mkdir -p "studies/$(NAME)/data"
	while read -r link dataset; do \
		ln -sfn "$$(cd "$(DATAKIT_DATA)" && pwd)/$$dataset" "studies/$(NAME)/data/$$link"; \
	done < "studies/$(NAME)/links.txt"
	cd "studies/$(NAME)" && $(BIN)/dvc repro && $(BIN)/datakit results

# Every speed benchmark, or those named, as in: make bench ONLY="ingest splits"
bench: warm peers
	@$(BIN)/python -m benchmarks $(ONLY)

peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/peers.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	echo '*' > .venv-peers/.gitignore
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	touch $@

# The report's tests drive the system's Chromium, or else Playwright's own.
browser: chromium .venv/.installed-dev
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium

chromium:
	@command -v chromium >/dev/null || if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]; \
	then apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; fi

# The tests of pose extraction run the last MediaPipe that sends nothing, without the dependencies
# that only its other tools need. They are skipped where it has no wheel, as on Python 3.13.
.venv-mediapipe/.installed: export PIP_CONSTRAINT :=
.venv-mediapipe/.installed:
	$(PYTHON) -m venv .venv-mediapipe
	echo '*' > .venv-mediapipe/.gitignore
	.venv-mediapipe/bin/pip install --quiet --no-compile --no-deps mediapipe==0.10.21 && \
	.venv-mediapipe/bin/pip install --quiet --no-compile --no-warn-conflicts numpy==1.26.4 \
		protobuf==4.25.9 opencv-python-headless==4.11.0.86 absl-py attrs flatbuffers matplotlib && \
	touch $@ || { rm -r .venv-mediapipe; echo "The tests that need MediaPipe will be skipped."; }

# A zip download has no git repository, and DVC must be told so.
.dvc/config.local: | .venv/.installed
	@test -e .git || $(BIN)/dvc config --local core.no_scm true

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# An install copies dvc.yaml and params.yaml, as the template that `datakit init` writes.
.venv/.installed: .venv/pyvenv.cfg pyproject.toml constraints.txt dvc.yaml params.yaml
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/pyvenv.cfg pyproject.toml constraints.txt dvc.yaml params.yaml
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	@# pip compiles on one core. Like pip, pass over files written for another Python.
	$(BIN)/python -m compileall -qq -j 0 -x /tests/ .venv/lib || true
	touch $@ .venv/.installed
