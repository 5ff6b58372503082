PYTHON ?= python3
VENV ?= .venv
SEED ?= 1
BIN = $(VENV)/bin
DEMO_MODEL = local/HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: demo test lint types keywords constraints

demo: $(VENV)/.demo
	$(BIN)/judgeline run fixtures/pairs.jsonl -m $(DEMO_MODEL) -o demo.jsonl
	$(BIN)/judgeline report demo.jsonl

# The tests run in a random order, which SEED fixes.
# Three workers keep two cores busy, since tests also wait for processes and timeouts.
# Many tests start the command, which is slow without cached bytecode or with NumPy's threads.
test: $(VENV)/.dev
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest -q -n 3 --dist loadgroup --max-worker-restart 0 --randomly-seed=$(SEED)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the checkout under the package's name.
types: $(VENV)/.dev
	@mkdir -p $(VENV)/types && ln -sfn "$(CURDIR)" $(VENV)/types/judgeline
	cd $(VENV)/types && ../bin/mypy --strict --config-file judgeline/pyproject.toml -p judgeline

keywords: $(VENV)/.dev
	$(BIN)/python tests/keywords.py

# One set of pins, with markers, for every supported Python.
constraints: | $(BIN)/pip
	$(BIN)/pip install -q uv
	$(BIN)/uv pip compile -q --universal --all-extras --no-header --no-annotate \
		--python-version 3.11 pyproject.toml -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[local]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,local,parquet,proxy,ray,serve]'
	@touch $@
