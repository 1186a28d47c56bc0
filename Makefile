PYTHON ?= python$(shell cat .python-version)
PACK ?= buffalo_l
BIN := .venv/bin
# Or each worker would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint pytest bench

install: .venv/installed

# pip would compile on one core, and compile every library's tests too. Files for other Pythons fail to.
# Tests and benchmarks compare with insightface, whose own requirements bring an OpenCV that needs libGL.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev,ray,torchattacks]"
	$(BIN)/python -m pip install --quiet --no-compile --no-deps insightface==2.2
	$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib || true
	touch $@

demo: install
	$(BIN)/uad-build demo

bench: install
	$(BIN)/python -m benchmarks.speed.commands --pack $(PACK) $(SOURCES)

# Side by side, since mypy uses only one core.
test: install
	$(MAKE) --jobs 2 lint pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal
