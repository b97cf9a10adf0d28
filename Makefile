# Each target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test
JOBS ?= auto
BENCHMARKS ?= accuracy native speed snapshot beside_threads peak run attach model_files shrink
BIN := $(abspath $(VENV))/bin
SOURCES := setup.cfg setup.py $(wildcard memdig/_live/kernels/speedups/* memdig/_runtime/cpython/*.h)
CORE_TESTS = $(shell cd scripts && $(PYTHON) -c "import suites; print(*suites.CORE_TESTS)")
# What only memdig/_runtime may do. torch's two files follow its C++ structs, after their own probes.
VERSION_TESTS := version_info|hexversion|abiflags|PY_(VERSION_HEX|MINOR)|Py_GIL_DISABLED
RAW_READS := \b(from_address|string_at|memmove|words?_at|ints_at|object_at)\b|cast\(.*py_object
RUNTIME_ONLY := $(VERSION_TESTS)|$(RAW_READS)|"/(proc|sys)\b
installed = $(foreach extra,$(1),$(VENV)/.has-$(extra))

.PHONY: demo test lint test-versions test-windows sanitize bench
.NOTPARALLEL:

demo: $(call installed,demo)
	$(BIN)/python examples/demo.py

test: $(call installed,$(EXTRAS))
	$(BIN)/python -m pytest -n $(JOBS) --dist loadfile $(ARGS)

lint: $(call installed,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	! grep -rnE '$(RUNTIME_ONLY)' memdig --include='*.py' --include='*.[ch]' --exclude-dir=_runtime \
		| grep -vE '^memdig/_live/adapters/torch/(hooks|structs).py'

test-versions:
	$(PYTHON) scripts/test_versions.py $(PYTHONS)

test-windows:
	$(PYTHON) scripts/test_windows.py $(ARGS)

sanitize: $(call installed,test-core)
	CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g" \
		$(BIN)/python setup.py --quiet build --force --build-base build/asan --build-lib build/asan/lib
	cd build/asan/lib && PYTHONPATH="$$PWD" PYTHONMALLOC=malloc \
		ASAN_OPTIONS="detect_leaks=0:suppressions=$(CURDIR)/tests/asan-suppressions.txt" \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		$(BIN)/python -m pytest -n $(JOBS) -m "not (linux or no_sanitizer)" $(addprefix $(CURDIR)/,$(CORE_TESTS)) $(ARGS)

bench: $(call installed,test test-heavy bench)
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || missed=1; done; exit $$missed

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: $(SOURCES) | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
