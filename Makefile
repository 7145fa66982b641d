PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PACKAGES := envs governance agents experiments
TREE := $(abspath $(VENV))/tree

.PHONY: benchmark test lint types

benchmark: $(VENV)/.installed
	$(BIN)/govgym all --baselines --seeds 20 --steps 1000 --csv

test: $(VENV)/.installed-test
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(VENV)/.installed-test
	$(BIN)/mypy $(PACKAGES:%=-p govgym.%)
	$(BIN)/lint-imports --no-cache

# Editors and type checkers cannot see through an editable install that renames folders. So the venv
# gets a govgym/ of links to whole folders, which also shows the files that are added later.
$(VENV)/.linked: | $(BIN)/pip
	mkdir -p "$(TREE)/govgym"
	for name in $(PACKAGES); do ln -sfn "$(CURDIR)/$$name" "$(TREE)/govgym/$$name"; done
	echo "$(TREE)" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/govgym-tree.pth"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg constraints.txt | $(VENV)/.linked
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.installed-test: setup.cfg constraints.txt | $(VENV)/.linked
	$(BIN)/pip install -q -c constraints.txt -e '.[test]'
	touch $@ $(VENV)/.installed
