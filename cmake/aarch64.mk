# `make aarch64` cross-builds the core library and the command, without modules. `make test-aarch64` runs the kernel
# tests under qemu, and the cases in AARCH64_CASES if any are named.
ARM := build-aarch64
ARM_PACKAGES := libcsv-dev libcsv3 libfmt-dev libfmt9 libgmock-dev libgtest-dev libprotobuf-dev libprotobuf-lite32 \
  libprotobuf32 librapidcheck-dev libxxhash-dev libxxhash0
# Package lists of its own, so that the machine's architectures stay as they are.
ARM_APT := apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=$(shell id -un) \
  -o Dir::State::Lists=$(abspath $(ARM))/lists -o Dir::Cache=$(abspath $(ARM))/lists

.PHONY: aarch64 test-aarch64
aarch64: $(ARM)/build.ninja
	cmake --build $(ARM) --target treadle

test-aarch64: aarch64 $(if $(AARCH64_CASES),.venv/test.stamp)
	cmake --build $(ARM) --target cpu_tests
	ctest --test-dir $(ARM) --output-on-failure --tests-regex cpu
	printf '#!/bin/sh\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=%s %s "$$@"\n' \
	  $(abspath $(ARM)/sysroot/usr/lib/aarch64-linux-gnu $(ARM)/treadle) > $(ARM)/emulated
	chmod +x $(ARM)/emulated
	$(if $(AARCH64_CASES),$(PYTHON) ../shared/check_cases.py $(ARM)/emulated $(AARCH64_CASES))

$(ARM)/build.ninja: | packages
	tools/install-packages g++-aarch64-linux-gnu qemu-user
	mkdir -p $(ARM)/lists/partial $(ARM)/debs
	$(ARM_APT) update
	cd $(ARM)/debs && $(ARM_APT) download $(ARM_PACKAGES) && for deb in *.deb; do dpkg-deb -x $$deb ../sysroot; done
	cmake -S . -B $(ARM) -G Ninja --toolchain cmake/aarch64.cmake -DTREADLE_CUDA=OFF -DTREADLE_MODULES=OFF
