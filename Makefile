PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test check bench clean

demo: $(VENV)/.installed  ## generate data, train a model on it, print the result
	$(BIN)/python -m data_gen classify50M examples/demo.glade --rows 500000 --correlated
	$(BIN)/glade run examples/demo.toml

test: $(VENV)/.installed-dev  ## run the tests on every core
	$(BIN)/pytest -n auto --dist loadfile

check: $(VENV)/.installed-dev  ## style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench  ## every benchmark, at small sizes
	$(BIN)/python -m bench --quick

clean:
	rm -rf .venv .glade_cache bench_results dist examples/demo.glade examples/demo.npz

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("GLADE needs Python 3.11 or later")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
