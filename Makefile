# Not yet 3.15, for which orjson has no wheels.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
OLDEST := $(CURDIR)/.venv/oldest

.PHONY: demo test

demo: .venv/installed
	$(BIN)/kmine demo

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	KMINE_OLDEST=$(OLDEST) $(BIN)/pytest -q -n 2 --dist loadfile
	PYTHONPATH=$(OLDEST) $(BIN)/pytest -q -n 2 -p no:huggingface_hub tests/models tests/training/test_train.py

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python -e .
	touch $@

# The oldest supported Transformers goes in a folder of its own, to be put ahead of the newest.
.venv/installed-for-tests: .venv/installed
	$(BIN)/uv pip install -q --python $(BIN)/python -e ".[test]"
	$(BIN)/uv pip install -q --python $(BIN)/python --target $(OLDEST) "transformers==5.17.*"
	touch $@
