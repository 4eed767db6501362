# Needs git, make and Python 3.11 or later. If uv is missing, it is installed into .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
STUDIES := $(wildcard pipelines/*/dvc.yaml)

.PHONY: run studies test test-unit lint

run: | $(UV)
	$(UV) run dvc repro

studies: | $(UV)
	$(UV) run dvc repro $(STUDIES)

test: | $(UV)
	$(UV) run --all-extras pytest --numprocesses auto

test-unit: | $(UV)
	$(UV) run pytest --numprocesses auto -m "not slow"

lint: | $(UV)
	$(UV) run ruff check
	$(UV) run ruff format --check
	$(UV) run --all-extras mypy
	$(UV) run lint-imports

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
