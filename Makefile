PYTHON ?= python3

# Modules are byte-compiled when first imported: most of torch and Qiskit never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test

demo: .venv-demo/ready
	.venv-demo/bin/ketlearn state fit examples/james2001.csv --target bell --circular=-i

test: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/pytest -n 2

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --no-compile --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --editable ".[dev]"
	touch $@
