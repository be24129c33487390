# Every target sets up .venv first, with the versions in constraints.txt.
PYTHON ?= python$(shell cat .python-version)
DATA ?=
PEERS ?=
TILE ?= $(or $(DATA),data)/lidar/montpellier.laz
BIN := .venv/bin

.PHONY: reports test lint lab results benchmark example api

reports: .venv/has-base
	$(BIN)/fec-study all

test: .venv/has-dev
	$(BIN)/pytest

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Jupyter refuses to run as root, which is all that many containers have.
lab: .venv/has-lab
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) \
		--ServerApp.root_dir="$(CURDIR)" notebooks/0_start_here.ipynb

# Without DATA, RESULTS.md is rewritten from the runs that have finished.
results: .venv/has-base $(if $(DATA),benchmark)
	$(BIN)/fec-study results $(if $(DATA),"$(DATA)")

benchmark: .venv/has-base
	mkdir -p reports/run
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/papermill benchmarks/benchmark.ipynb reports/run/benchmark.ipynb \
		-r out reports/run/benchmark -r data "$(DATA)" -r peers "$(PEERS)"

example: .venv/has-base
	$(BIN)/python -m benchmarks.example "$(TILE)"

api: .venv/has-dev
	$(BIN)/python docs/write_api.py

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".$(if $(filter base,$*),,[$*])"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
