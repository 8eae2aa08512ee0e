PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PIP := $(BIN)/python -m pip --disable-pip-version-check install -q
CHECK_VERSION := -c 'import sys; sys.exit(sys.version_info < (3, 15) and "msgbrowse needs Python 3.15 or later. Name one, as in: make run PYTHON=python3.15")'
# Also replaces a .venv that an older Python created.
CREATE_VENV := $(BIN)/python $(CHECK_VERSION) 2>/dev/null || { $(PYTHON) $(CHECK_VERSION) && $(PYTHON) -m venv --clear .venv; }
# Passed through the environment, so that a path may hold spaces and quotes.
export ARCHIVE DATA

.PHONY: run test lint wheel end-to-end bench eval train docs

run: .venv/program ## Import ARCHIVE (or the demo), then serve and extract facts
	@$(BIN)/python scripts/run.py "$$ARCHIVE"

test: .venv/tools
	$(BIN)/python -m pytest -q -n auto

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/tools ## Build the wheel, and use it outside the checkout
	$(BIN)/python -m scripts.check_wheel

end-to-end: .venv/tools ## Download, convert and serve real models, and extract facts with them
	$(BIN)/python -m scripts.check_launcher

bench: .venv/tools ## Time every command and page; ARGS="--sizes 400000" picks sizes
	$(BIN)/python -m compileall -q msgbrowse alembic
	$(BIN)/python -m benchmarks.suite $(ARGS)

# ENDPOINT="--base-url URL --model NAME" rates that model instead of the built-in one. ARGS go to benchmarks.evaluate.
eval: .venv/tools ## Rate facts and search on DATA, the directory that holds nus-sms/ and realtalk/
	$(if $(ENDPOINT),,$(BIN)/python -m msgbrowse model --download)
	$(BIN)/python -m benchmarks.search "$$DATA"
	$(BIN)/python -m benchmarks.evaluate "$$DATA" $(ENDPOINT) $(ARGS)
	$(BIN)/python -m benchmarks.pairs $(ENDPOINT)
	$(BIN)/python -m benchmarks.support $(ENDPOINT)

train: .venv/training ## Train the three models on the labels and DATA, and replace the packaged weights
	$(BIN)/python -m training "$$DATA" $(ARGS)

docs: .venv/tools ## Rewrite docs/commands.md
	$(BIN)/python -m scripts.command_reference

.venv/program: pyproject.toml
	@$(CREATE_VENV)
	@echo "Installing msgbrowse and its libraries into .venv. That takes about a minute."
	@$(PIP) -e .
	@touch $@

.venv/tools: pyproject.toml
	@$(CREATE_VENV)
	@echo "Installing msgbrowse and its development tools into .venv. That takes a few minutes."
	@$(PIP) -e '.[local,mcp]' --group dev
	@touch $@ .venv/program

.venv/training: pyproject.toml
	@$(CREATE_VENV)
	@echo "Installing the training libraries into .venv. On Linux, PyTorch is a download of about 3 GB."
	@$(PIP) -e '.[local]' --group train
	@touch $@
