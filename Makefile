PYTHON ?= python3

# Modules are byte-compiled when first imported: most of torch and Qiskit never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test docs bench

demo: .venv-demo/ready
	.venv-demo/bin/ketlearn state fit examples/james2001.csv --target bell --circular=-i

test: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/python -m docs.build
	.venv/bin/pytest -n 2 --dist worksteal

docs: .venv/ready
	.venv/bin/python -m docs.build

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/page.py $(ONLY)

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --no-compile --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --editable ".[dev]"
	touch $@

.venv-bench/ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable ".[dev]" --requirement benchmarks/requirements.txt
	touch $@
