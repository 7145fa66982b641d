PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PACKAGES := envs governance agents experiments

.PHONY: benchmark test lint types

benchmark: $(VENV)/.installed
	$(BIN)/govgym all --baselines --seeds 20 --steps 1000 --csv

test: $(VENV)/.installed-test
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy and import-linter cannot see through the editable install, so they get a govgym/ of links.
types: $(VENV)/.installed-test
	mkdir -p $(VENV)/tree/govgym
	for name in $(PACKAGES); do ln -sfn "$(CURDIR)/$$name" $(VENV)/tree/govgym/$$name; done
	cd $(VENV)/tree && $(BIN)/mypy --config-file "$(CURDIR)/pyproject.toml" $(PACKAGES:%=-p govgym.%)
	cd $(VENV)/tree && $(BIN)/lint-imports --no-cache --config "$(CURDIR)/pyproject.toml"

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.installed-test: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[test]'
	touch $@ $(VENV)/.installed
