# Every target sets up what it needs. PYTHON is any Python from 3.11 on.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --dist worksteal

.PHONY: demo test test-services test-all lint bench clean

demo: .venv/.with-demo
	$(BIN)/python examples/flights_demo.py

test: .venv/.with-test
	$(PYTEST) -m "not services"

# Installs MinIO, MariaDB, Chromium, Java and Flink, so it needs Debian, root and micromamba.
test-services: .venv/.with-test-all
	set -e; for script in .ci/install/*.sh; do bash $$script; done
	$(BIN)/pytest -m services

test-all: test test-services

lint: .venv/.with-test-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-* .tools dist

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.with-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[$*]"
	touch $@
