PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The virtual environment brings its own ROS, so a sourced one must not leak into it.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH RMW_IMPLEMENTATION _ROS_WHEELS_BOOTSTRAP_COMPLETE
# Without cached bytecode, every process compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint clean

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml setup.py CMakeLists.txt $(wildcard msg/* native/* srv/* scripts/*)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	@echo "Installing ROS 2 wheels and generating the messages; this takes about two minutes."
	$(BIN)/uv pip install --quiet --python $(BIN)/python --reinstall-package smart_recorder --editable '.[test]'
	@# The golden files are also decoded with numpy 1, where Python has it.
	-$(BIN)/uv pip install --quiet --python $(BIN)/python --only-binary :all: --target $(VENV)/numpy1 'numpy<2'
	touch $@

demo: setup
	$(BIN)/smart_recorder demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

clean:
	rm -rf $(VENV) build *.egg-info smart_recorder/msg smart_recorder/srv smart_recorder/*.so
