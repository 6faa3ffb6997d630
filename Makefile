PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow lint torch benchmark lock

demo: $(INSTALLED)
	$(BIN)/rads demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow --numprocesses 2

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

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --upgrade --no-header --no-annotate \
		--group dev pyproject.toml -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e .
	touch $@
