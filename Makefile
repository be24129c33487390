# Every target sets up .venv first, with the versions in constraints.txt.
PYTHON ?= python3
DATA ?=
PEERS ?=
TILE ?= $(or $(DATA),data)/lidar/montpellier.laz
BIN := .venv/bin

.PHONY: reports test lint lab results benchmark example

reports: .venv/has-base
	$(BIN)/fec-study all

test: .venv/has-dev
	$(BIN)/pytest

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lab: .venv/has-lab
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter lab notebooks/0_start_here.ipynb

# Without DATA, RESULTS.md is rewritten from the runs that have finished.
results: .venv/has-base
	$(BIN)/fec-study results $(if $(DATA),"$(DATA)") $(if $(PEERS),--peers "$(PEERS)")

benchmark: .venv/has-base
	mkdir -p reports/run
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/papermill notebooks/benchmark.ipynb reports/run/benchmark.ipynb \
		-r out reports/run/benchmark -r data "$(DATA)" -r peers "$(PEERS)"

example: .venv/has-base
	$(BIN)/python -m benchmarks.example "$(TILE)"

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".$(if $(filter base,$*),,[$*])"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
