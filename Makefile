PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Humble's Python. PYENV_VERSION lets pyenv's shim find it.
HUMBLE_PYTHON ?= $(shell PYENV_VERSION=3.10 python3.10 -c 'import sys; print(sys.executable)' 2> /dev/null)
HUMBLE := $(VENV)/humble

# The virtual environment brings its own ROS, so a sourced one must not leak into it.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH RMW_IMPLEMENTATION _ROS_WHEELS_BOOTSTRAP_COMPLETE
# Without cached bytecode, every process compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-humble lint clean

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml smart_recorder/requirements.txt setup.py CMakeLists.txt $(wildcard msg/* native/* srv/* scripts/*)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	@echo "Installing ROS 2 wheels and generating the messages; this takes about two minutes."
	$(BIN)/uv pip install --quiet --python $(BIN)/python --reinstall-package smart_recorder --editable '.[test]'
	@# The golden files are also decoded with numpy 1, where Python has it.
	-$(BIN)/uv pip install --quiet --python $(BIN)/python --only-binary :all: --target $(VENV)/numpy1 'numpy<2'
	@# The independent reader of Cyber records needs an older protobuf, so it gets a folder of its own.
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(VENV)/cyber_record cyber_record==0.1.13
	@$(BIN)/python -c 'import smart_recorder._udp' 2> /dev/null || \
	  { echo "The nodes were not built. They need Linux x86-64, a C++ compiler and Python's headers."; exit 1; }
	touch $@

# It needs no compiler and no ROS. PyYAML 5.4.1 has no wheel for Python 3.10, and Cython 3 cannot build it.
$(HUMBLE)/.installed: test/humble.txt | setup
	$(BIN)/uv venv --quiet --clear --python $(HUMBLE_PYTHON) $(HUMBLE)
	echo 'cython<3' > $(HUMBLE)/build.txt
	PYYAML_FORCE_LIBYAML=0 $(BIN)/uv pip install --quiet --python $(HUMBLE)/bin/python -r $< -b $(HUMBLE)/build.txt
	echo '$(CURDIR)' > $(HUMBLE)/lib/python3.10/site-packages/smart_recorder.pth
	touch $@

demo: setup
	$(BIN)/smart_recorder demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The tests over DDS mostly wait, so Humble's tests run beside them, at a low priority.
test: lint
	nice $(MAKE) --no-print-directory test-humble > $(VENV)/humble.log 2>&1 & humble=$$!; \
	$(BIN)/pytest --numprocesses 2 --dist loadgroup; status=$$?; \
	wait $$humble || status=1; cat $(VENV)/humble.log; exit $$status

# The offline tests, on the Python and the libraries of Ubuntu 22.04.
ifeq ($(HUMBLE_PYTHON),)
test-humble:
	@echo "SKIPPED: the tests on Humble's libraries need Python 3.10. Put python3.10 on PATH, or set HUMBLE_PYTHON."
else
test-humble: $(HUMBLE)/.installed
	$(HUMBLE)/bin/pytest -p no:cacheprovider --ignore test/nodes -m 'not slow'
endif

clean:
	rm -rf $(VENV) build *.egg-info smart_recorder/msg smart_recorder/srv smart_recorder/*.so
