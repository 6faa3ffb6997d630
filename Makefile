PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow test-install lint torch benchmark resolve lock

demo: $(INSTALLED)
	$(BIN)/rads demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow --numprocesses 2

test-install: $(INSTALLED)
	$(BIN)/pytest -m slow tests/test_install.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For the benchmark and the tests that compare with it.
torch: $(INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python torch==2.16.0

benchmark: torch
	$(BIN)/python -m benchmarks.ttnss

# In place of the locked requirements, the newest that are allowed, or with lowest-direct the oldest.
RESOLUTION ?= highest
resolve: $(INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --upgrade --resolution $(RESOLUTION) \
		-r pyproject.toml

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --upgrade --no-header --no-annotate \
		--group dev pyproject.toml -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e .
	touch $@
