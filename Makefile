PYTHON ?= python3
BIN := .venv/bin
WORKERS ?= 4
# A file's tests stay together, to share their fixtures. tests/conftest.py puts the files in order.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
TOOL = "$$($(BIN)/python -m tests.sandbox.tools $(1))"
# Where pip finds no wheel, this needs a C compiler. gunicorn works without it, a little slower.
C_PARSER := gunicorn-h1c

export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Compile a module once, when it is first imported. Most modules of the dependencies never are.
export PIP_COMPILE := false
unexport PYTHONDONTWRITEBYTECODE

.PHONY: quick test demo bench lint lock

# Every test that needs no cluster.
quick: .venv/ready
	$(PYTEST) --numprocesses auto --maxprocesses $(WORKERS) --ignore tests/e2e $(ARGS)

# Each worker runs a control plane of its own, and often waits for it.
test: .venv/ready
	$(PYTEST) --numprocesses $(WORKERS) $(ARGS)

demo: .venv/ready
	@$(BIN)/python -m tests.demo

bench: .venv/ready
	$(BIN)/python -m tests.bench $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(call TOOL,helm) lint --strict charts/podspread
	$(call TOOL,shellcheck) .ci/*
	$(call TOOL,actionlint) -shellcheck $(call TOOL,shellcheck) .github/workflows/*.yaml

# After a change to policies/config/schema.py.
.PHONY: schema
schema: .venv/ready
	$(BIN)/python -m tests.charts.values_schema

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra fast pyproject.toml -o requirements.lock
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra fast pyproject.toml --group dev \
		--constraints requirements.lock -o requirements-dev.lock

.venv/ready: pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	grep -v $(C_PARSER) requirements-dev.lock > .venv/wheels.lock
	$(BIN)/pip install --quiet --no-deps --requirement .venv/wheels.lock
	$(BIN)/pip install --quiet --constraint requirements-dev.lock $(C_PARSER) 2> .venv/$(C_PARSER).log \
		|| echo "Going on without $(C_PARSER); .venv/$(C_PARSER).log says why."
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	mkdir -p .venv/typed/podspread
	for room in certs policies webhook; do ln -sfn ../../../$$room .venv/typed/podspread/$$room; done
	touch $@
