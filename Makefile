# Each target does its own set-up, into .venv and .cache.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint lint-client lint-workflows test-package dist test-agents test-editors test-terminal test-vscode
.PHONY: test-model test-windows test-folding test-git vsix types bench

demo: $(READY)
	@$(BIN)/patchbay demo

test: $(READY)
	$(BIN)/python -m pytest -q -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/mypy --platform darwin
	$(BIN)/lint-imports

lint-client:
	cd client-vscode && npm ci --no-audit --no-fund && npm run lint
	client-neovim/lint

lint-workflows:
	[ -x .cache/actionlint/bin/actionlint ] || micromamba create -y -q -p "$$PWD/.cache/actionlint" --override-channels -c conda-forge actionlint
	.cache/actionlint/bin/actionlint

test-package: $(READY)
	$(BIN)/python -m pytest -q tests/packaging

test-agents: $(READY)
	tests/agents/run

test-editors: test-terminal test-vscode

test-terminal: $(READY)
	tests/editors/terminal/run

test-vscode: $(READY)
	tests/editors/vscode/run

test-model: $(READY)
	tests/model/run

test-windows: $(READY)
	tests/platforms/under-wine

test-folding: $(READY)
	tests/platforms/on-folding-disk

test-git: $(READY)
	tests/platforms/with-newer-git

vsix: $(READY)
	client-vscode/build-vsix

dist: vsix
	rm -rf dist/python
	$(BIN)/python -m build --outdir dist/python

types: $(READY)
	$(BIN)/python client-vscode/generate_types.py

bench: $(READY)
	bench/run

$(READY): pyproject.toml
	@echo "Setting up .venv"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,cluster]'
	touch $@
