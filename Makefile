# Needs only make and Python 3.11 or newer. To choose a Python: make test PYTHON=/path/to/python

IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# macOS and older Linux releases keep an old python3, with newer ones beside it under their own names.
CANDIDATES := python3 python3.14 python3.13 python3.12 python3.11
PYTHON ?= $(shell for name in $(CANDIDATES); do $$name $(IS_NEW_ENOUGH) 2>/dev/null && break; name=python3; done; echo $$name)

BIN := .venv/bin
INSTALLED := .venv/.installed
# The tests mostly wait for brokers and other processes, so they share even two cores well.
# tests/support/scheduling.py orders the files, so xdist must not.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: help demo test test-extended test-thorough test-registry test-airflow lint chaos chaos-campaign bench bench-airflow

help:
	@echo "make demo           show Streamer at work on a throw-away local Kafka"
	@echo "make test           run the tests"
	@echo "make test-extended  install more tools (Helm, Prometheus, Spark, dbt, Chromium) and run their tests"
	@echo "make test-thorough  run the slower tests, on those tools, Apicurio and Kubernetes, which CI leaves out"
	@echo "make test-registry  run the tests that use Kafka again, with a Schema Registry set"
	@echo "make test-airflow   install Airflow, and test importing and starting its DAGs"
	@echo "make lint           check style, types and imports"
	@echo "make chaos          break workers, brokers and the network, and check every run (ARGS=--help)"
	@echo "make chaos-campaign the same over several seeds, going on where it was interrupted (ARGS=--help)"
	@echo "make bench          measure throughput and latency (ARGS=--help)"
	@echo "make bench-airflow  measure Airflow on the same work (ARGS=--help)"

demo: $(INSTALLED)
	$(BIN)/streamer demo

test: $(INSTALLED)
	$(PYTEST) --numprocesses 7

test-extended: $(INSTALLED)-extended
	.ci/install-tools
	$(PYTEST) --numprocesses 3 -m extended

test-thorough: $(INSTALLED)-extended
	.ci/install-tools
	.ci/install-toxiproxy
	$(PYTEST) -m thorough

test-registry: $(INSTALLED)
	$(PYTEST) --numprocesses 7 --with-registry

test-airflow: $(INSTALLED)
	$(BIN)/pytest -m airflow tests/integrations/airflow

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict streamer
	$(BIN)/lint-imports

chaos: $(INSTALLED)
	.ci/install-toxiproxy
	$(BIN)/python -m tests.chaos $(ARGS)

chaos-campaign: $(INSTALLED)
	.ci/install-toxiproxy
	$(BIN)/python -m tests.chaos.pieces .chaos $(ARGS)

bench: $(INSTALLED)-extended
	$(BIN)/python -m benchmarks $(ARGS)

bench-airflow: $(INSTALLED)
	$(BIN)/python -m benchmarks.airflow $(ARGS)

$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@

$(INSTALLED)-extended: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev,extended]'
	@touch $@

# The target is pip because a half-made environment has a python but no pip.
$(BIN)/pip:
	@"$(PYTHON)" $(IS_NEW_ENOUGH) 2>/dev/null || { \
		echo "Streamer needs Python 3.11 or newer, but $(PYTHON) is $$("$(PYTHON)" --version 2>/dev/null || echo 'missing or too old')."; \
		echo "Install a newer one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python"; \
		exit 1; } >&2
	"$(PYTHON)" -m venv .venv
