PYTHON ?= python3
BIN := .venv/bin
# The tests run side by side in this many processes.
JOBS ?= 2

.PHONY: install demo test test-long lint bench dashboard

install: .venv/with-dask

demo: .venv/with-dask
	$(BIN)/dbcluster demo $(ARGS)

test: .venv/with-test
	$(BIN)/pytest -n $(JOBS) --dist loadfile $(ARGS)

test-long: .venv/with-test
	$(BIN)/pytest -m long $(ARGS)

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

dashboard: .venv/with-test
	$(BIN)/python -m dashboards.check

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The package, with the extra that the stem names.
.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
