PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
CONSTRAINTS ?= constraints.txt
TESTS ?= -n 2 --dist worksteal
PACKAGES := envs governance agents experiments
TREE := $(abspath $(VENV))/tree

.PHONY: benchmark test oldest lint types

benchmark: $(VENV)/.installed
	$(BIN)/govgym all --baselines --seeds 20 --steps 1000 --csv

test: $(VENV)/.installed-test
	$(BIN)/pytest $(TESTS)

# The tests, in a venv of their own, with each package at its lower bound in setup.cfg.
# TORCH=VERSION takes another torch: an old one is a download of several gigabytes.
oldest:
	mkdir -p $(VENV)/oldest
	sed -nE -e 's/^ +([a-z0-9-]+)(\[.*\])?>=/\1==/' $(if $(TORCH),-e 's/^torch==.*/torch==$(TORCH)/') \
		-e '/^[a-z0-9-]+==/p' setup.cfg > $(VENV)/oldest/pins.txt
	$(MAKE) test VENV=$(VENV)/oldest CONSTRAINTS=$(VENV)/oldest/pins.txt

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

$(VENV)/.installed: setup.cfg $(CONSTRAINTS) | $(VENV)/.linked
	$(BIN)/pip install -q -c $(CONSTRAINTS) -e .
	touch $@

$(VENV)/.installed-test: setup.cfg $(CONSTRAINTS) | $(VENV)/.linked
	$(BIN)/pip install -q -c $(CONSTRAINTS) -e '.[test]'
	touch $@ $(VENV)/.installed
