PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install hapi lock

demo: install
	$(BIN)/sepsis-cds demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

install: .venv/installed

# -I keeps the working folder off the path, as running pip by its own command does.
.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -I -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

# An empty HAPI FHIR server on port 8080, to try the service against. It needs a JDK and Maven.
hapi:
	tests/hapi/run 8080

lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file requirements.txt
