PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
SOURCES := $(shell find linter rules schemas -name '*.py' -o -name '*.json' -o -name '*.toml')

.PHONY: demo test lint format docs bench

# The broken examples are meant to fail, so only a failure to check them stops make.
demo: $(VENV)/installed-base
	$(BIN)/qlint examples --fail-on never

test: $(VENV)/installed-$(EXTRAS)
	$(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p qlint

format: $(VENV)/installed-$(EXTRAS)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(VENV)/installed-$(EXTRAS)
	$(BIN)/python -m tools.rules_page > docs/rules.md
	$(BIN)/python -m tools.readme_picture > docs/images/model.svg

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# A strict editable install links each file, which mypy needs to see the package. A new file
# is only linked by installing again, so every source is a prerequisite.
$(VENV)/installed-%: pyproject.toml $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.$(if $(filter base,$*),,[$*])' --config-settings editable_mode=strict
	$(BIN)/python -m compileall -q build
	touch $@
