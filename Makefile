# Every target sets up what it needs. CMAKE_FLAGS=-DTREADLE_CUDA=OFF leaves the CUDA module out.
BUILD ?= build
CMAKE_FLAGS ?=
PYTHON := .venv/bin/python
READER := examples/ocr

.PHONY: wheel all demo test bench lint sanitize tsan clean packages
all: $(BUILD)/build.ninja
	cmake --build $(BUILD) --target product

demo: all
	$(BUILD)/treadle build $(READER)/reader.onnx -o $(BUILD)/reader.treadle
	$(BUILD)/treadle inspect $(BUILD)/reader.treadle
	$(BUILD)/treadle ocr $(BUILD)/reader.treadle $(READER)/lines/*.png --alphabet $(READER)/alphabet.txt
	$(BUILD)/treadle ocr $(BUILD)/reader.treadle $(READER)/page.png --alphabet $(READER)/alphabet.txt \
	  --detector $(READER)/finder.onnx --detector-set grow=0.6 --draw $(BUILD)/demo
	@echo "The annotated page is $(BUILD)/demo/page.annotated.png"

test: $(BUILD)/python.stamp .venv/triton.stamp
	tools/install-packages chromium
	command -v rustc >/dev/null || tools/install-packages rustc
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --parallel 2
	TREADLE=$(BUILD)/treadle PYTHONPATH=$(abspath $(BUILD))/python $(PYTHON) -m pytest -q

# `make bench BENCH=--help` lists the suites.
BENCH ?= cpu
bench: $(BUILD)/python.stamp .venv/bench.stamp .venv/triton.stamp
	tools/install-packages fonts-wqy-microhei poppler-utils
	cmake --build $(BUILD)
	PYTHONPATH=$(abspath $(BUILD))/python $(PYTHON) -m bench --treadle $(BUILD)/treadle $(BENCH)

lint: $(BUILD)/python.stamp .venv/lint.stamp
	tools/install-packages clang-format-19 clang-tidy-22
	cmake --build $(BUILD)
	git ls-files -z '*.c' '*.cpp' '*.h' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror
	tools/check-includes
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	BUILD=$(BUILD) tools/tidy

# The same compiler and flags as the fuzzers, so that the two share ccache's objects. Python cannot load such code, so
# of its tests only those of the command run.
COMMAND_TESTS := commands compare editing exec export keras ocr onnx_* page series tensorflow uff
sanitize: .venv/test.stamp
	tools/install-packages chromium clang-19 libclang-rt-19-dev
	CC=clang-19 CXX=clang++-19 $(MAKE) build-sanitize/build.ninja BUILD=build-sanitize \
	  CMAKE_FLAGS="-DTREADLE_SANITIZE=address,undefined,fuzzer-no-link -DTREADLE_CUDA=OFF"
	cmake --build build-sanitize
	ctest --test-dir build-sanitize --output-on-failure --parallel 2
	TREADLE=build-sanitize/treadle $(PYTHON) -m pytest -q $(COMMAND_TESTS:%=tests/python/test_%.py)

tsan:
	$(MAKE) build-tsan/build.ninja BUILD=build-tsan CMAKE_FLAGS="-DTREADLE_TSAN=ON -DTREADLE_CUDA=OFF"
	cmake --build build-tsan --target api_tests cpu_tests runtime_tests treadle_keras
	ctest --test-dir build-tsan --output-on-failure --tests-regex 'api|cpu|runtime'

# NVRTC comes with the `cuda` extra, and GStreamer must match its plugins. Python 3.12 or later makes a wheel for all those.
WHEEL_PYTHON ?= $(firstword $(shell which python3.14 python3.13 python3.12 python3))
wheel: | packages
	rm -rf build-wheel/plain
	$(WHEEL_PYTHON) -m venv --clear build-wheel/venv
	build-wheel/venv/bin/pip install --quiet -r requirements-wheel.txt
	CXX=c++ build-wheel/venv/bin/pip wheel --quiet --no-deps --wheel-dir build-wheel/plain .
	PATH=$(abspath build-wheel/venv/bin):$$PATH tools/repair-wheel --wheel-dir dist build-wheel/plain/*.whl \
	  $(patsubst %,--exclude '%',libgst* libpoppler* libpango* libcairo* libgio* libglib* libgobject*)

clean:
	rm -rf build build-* dist .venv

packages:
	@tools/install-packages $$(cat packages.txt)

$(BUILD)/build.ninja: | packages
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)

$(BUILD)/python.stamp: | $(BUILD)/build.ninja .venv/test.stamp
	cmake -B $(BUILD) -DTREADLE_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(PYTHON))
	touch $@

$(PYTHON): | packages
	python3 -m venv .venv

# Only its server is used. Its Python code would want an older NumPy.
.venv/triton.stamp: | $(PYTHON)
	$(PYTHON) -m pip install --quiet --no-deps nvidia-pytriton==0.7.0
	touch $@

.venv/%.stamp: requirements-%.txt | $(PYTHON)
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

-include fuzz/fuzz.mk cmake/aarch64.mk
