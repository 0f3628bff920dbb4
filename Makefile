BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
# zsh and dash leave the tilde in PREFIX=~/x alone, and CMake would make a folder of that name.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
ARCH := amd64 arm64
export OUTRIGGER_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/outrigger
export OUTRIGGER_BUILD := $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE := 1
MAKEFLAGS += --no-print-directory

PYTHON := "$(OUTRIGGER_CACHE)/python/bin/python"
BUILD_PACKAGES := build-essential cmake libvulkan-dev opencl-c-headers
TEST_PACKAGES := espeak-ng pkg-config groff-base bash-completion zsh fish
build_with = cmake -S . -B "$(BUILD)" $(1) $(CMAKE_FLAGS) >/dev/null && \
	cmake --build "$(BUILD)" --parallel $$(nproc)

.PHONY: all install deb wheel python demo unit-test test test-full test-threads test-arm64 bench bench-cpu \
	bench-change bench-arm bench-npu kit op-table arch-table lint format clean

all:
	@tools/need-packages $(BUILD_PACKAGES)
	@$(call build_with,)

# The RISC-V compiler builds ET-SoC1's kernels, and the rest can do without it.
install:
	-@$(if $(findstring RIG_ET_COMPILER,$(CMAKE_FLAGS)),,tools/need-packages gcc-riscv64-unknown-elf)
	@$(MAKE) all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

deb:
	@for each in $(ARCH); do \
		CMAKE_FLAGS="$(CMAKE_FLAGS)" packaging/deb/make-deb "$$each" "$(BUILD)/deb" || exit; done

wheel: python
	@for each in $(ARCH); do packaging/make-wheel "$$each" "$(BUILD)/wheel" $(PYTHON) || exit; done

python:
	@tools/need-packages python3 python3-venv git ca-certificates
	@tools/need-python "$(OUTRIGGER_CACHE)/python"

demo: all python
	@$(PYTHON) tools/demo.py

unit-test:
	@tools/need-packages $(BUILD_PACKAGES) libcmocka-dev libsimde-dev gcc-riscv64-unknown-elf
	@$(call build_with,-DRIG_TESTS=ON)
	cd "$(BUILD)" && ctest --output-on-failure --parallel $$(nproc) $(CTEST_FLAGS)

test: unit-test python
	@tools/need-packages $(TEST_PACKAGES)
	-@tools/need-packages chromium
	$(PYTHON) -m pytest

test-full: export SLOW_TESTS := 1
test-full: unit-test python
	@tools/need-packages $(TEST_PACKAGES) mesa-vulkan-drivers
	-@tools/need-packages chromium
	$(PYTHON) -m pytest --slow

test-threads: python
	@tools/need-packages $(BUILD_PACKAGES) libcmocka-dev libsimde-dev
	CMAKE_FLAGS="$(CMAKE_FLAGS)" tools/check-threads "$(BUILD)/threads" $(PYTHON) $(ARGS)

# Running a model is left to test-full, because it needs llama.cpp built for Arm.
test-arm64: python
	@tools/need-packages qemu-user
	@$(MAKE) deb ARCH=arm64
	QEMU_LD_PREFIX="$(OUTRIGGER_CACHE)/sysroots/debian-11-arm64" \
		tools/check-aarch64 "$(BUILD)/deb/arm64/root/usr"
	tools/check-arm-kernels "$(BUILD)/deb/arm64"
	$(PYTHON) -m pytest --slow tests/e2e/test_packages.py -k \
		"arm64 and not runs_a_model and not lintian"

bench: python
	@tools/need-packages gcc-riscv64-unknown-elf
	@$(MAKE) all
ifneq ($(filter shaders,$(ARGS)),)
	@PYTHONPATH=tools $(PYTHON) bench/shaders.py $(filter-out shaders,$(ARGS))
else
	@"$(BUILD)/bin/bench-compiler"
	@PYTHONPATH=tools $(PYTHON) bench/compare.py $(ARGS)
	@PYTHONPATH=tools $(PYTHON) bench/ops.py $(ARGS)
	@PYTHONPATH=tools $(PYTHON) bench/video.py $(ARGS)
	@PYTHONPATH=tools $(PYTHON) bench/gpu.py $(ARGS)
endif

bench-cpu: all python
	@PYTHONPATH=tools $(PYTHON) bench/compare.py $(ARGS)
	@PYTHONPATH=tools $(PYTHON) bench/ops.py $(ARGS)

bench-change: all python
	@PYTHONPATH=tools $(PYTHON) bench/change.py $(ARGS)

bench-arm: python
	@tools/need-packages $(BUILD_PACKAGES) qemu-user g++-aarch64-linux-gnu \
		$(if $(findstring --cycles,$(ARGS)),llvm-19)
	@PYTHONPATH=tools $(PYTHON) bench/arm.py $(ARGS)

bench-npu: all python
	@PYTHONPATH=tools $(PYTHON) bench/npu_timeline.py $(ARGS)

kit: all python
	@$(PYTHON) tools/make_kit.py $(ARGS)

op-table: python
	@tools/need-packages gcc-riscv64-unknown-elf
	@$(MAKE) all
	@$(PYTHON) tools/op_table.py

arch-table: python
	@tools/need-packages gcc-riscv64-unknown-elf
	@$(MAKE) all
	@$(PYTHON) tools/arch_table.py $(ARGS)

lint: python
	@tools/need-packages $(BUILD_PACKAGES) libcmocka-dev libsimde-dev clang-format clang-tidy shellcheck \
		gcc-riscv64-unknown-elf
	@tools/lint "$(BUILD)/lint" $(PYTHON)

format: python
	git ls-files -z '*.c' '*.h' | xargs -0 clang-format -i
	$(PYTHON) -m ruff format

clean:
	rm -rf "$(BUILD)"
