# `make fuzz-NAME` runs fuzz/NAME.cpp under libFuzzer. Corpora and findings are kept in $(FUZZ_BUILD).
FUZZ_SECONDS ?= 600
FUZZ_BUILD := build-fuzz
FUZZ_TARGETS := $(patsubst fuzz/%.cpp,fuzz-%,$(wildcard fuzz/*.cpp))

.PHONY: $(FUZZ_TARGETS)
$(FUZZ_TARGETS): fuzz-%: $(FUZZ_BUILD)/build.ninja $(FUZZ_BUILD)/corpus-%
	cmake --build $(FUZZ_BUILD) --target fuzz_$*
	$(FUZZ_BUILD)/fuzz_$* $(FUZZ_BUILD)/corpus-$* -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=25 \
	  -artifact_prefix=$(FUZZ_BUILD)/$*-

$(FUZZ_BUILD)/build.ninja: | packages
	tools/install-packages clang-19 libclang-rt-19-dev
	cmake -S fuzz -B $(FUZZ_BUILD) -G Ninja -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19

$(FUZZ_BUILD)/corpus-onnx: | .venv/test.stamp
	$(PYTHON) fuzz/seeds.py onnx $@

$(FUZZ_BUILD)/corpus-engine: | all .venv/test.stamp
	$(PYTHON) fuzz/seeds.py engine $@ $(BUILD)/treadle

$(FUZZ_BUILD)/corpus-keras $(FUZZ_BUILD)/corpus-tensorflow: $(FUZZ_BUILD)/corpus-%: | .venv/test.stamp
	$(PYTHON) fuzz/$*_seeds.py $@

$(FUZZ_BUILD)/corpus-uff:
	mkdir -p $@
