BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
export OUTRIGGER_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/outrigger
export OUTRIGGER_BUILD := $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE := 1
MAKEFLAGS += --no-print-directory

PYTHON := "$(OUTRIGGER_CACHE)/python/bin/python"
build_with = cmake -S . -B "$(BUILD)" $(1) $(CMAKE_FLAGS) >/dev/null && \
	cmake --build "$(BUILD)" --parallel $$(nproc)

.PHONY: all install python demo unit-test test test-full bench bench-cpu lint format clean

all:
	@tools/need-packages build-essential cmake
	@$(call build_with,)

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

python:
	@tools/need-packages python3 python3-venv git ca-certificates
	@tools/need-python "$(OUTRIGGER_CACHE)/python"

demo: all python
	@$(PYTHON) tools/demo.py

unit-test:
	@tools/need-packages build-essential cmake libcmocka-dev gcc-riscv64-unknown-elf
	@$(call build_with,-DRIG_TESTS=ON)
	cd "$(BUILD)" && ctest --output-on-failure --parallel $$(nproc)

test: unit-test python
	@tools/need-packages espeak-ng
	-@tools/need-packages chromium
	$(PYTHON) -m pytest

test-full: export SLOW_TESTS := 1
test-full: unit-test python
	@tools/need-packages espeak-ng mesa-vulkan-drivers
	-@tools/need-packages chromium
	$(PYTHON) -m pytest --slow

bench: python
	@tools/need-packages gcc-riscv64-unknown-elf
	@$(MAKE) all
	@"$(BUILD)/bin/bench-compiler"
	@PYTHONPATH=tools $(PYTHON) bench/compare.py $(ARGS)
	@PYTHONPATH=tools $(PYTHON) bench/video.py $(ARGS)
	@PYTHONPATH=tools $(PYTHON) bench/gpu.py $(ARGS)

bench-cpu: all python
	@PYTHONPATH=tools $(PYTHON) bench/compare.py $(ARGS)

lint: python
	@tools/need-packages build-essential cmake libcmocka-dev clang-format clang-tidy shellcheck \
		gcc-riscv64-unknown-elf
	@tools/lint "$(BUILD)/lint" $(PYTHON)

format: python
	git ls-files -z '*.c' '*.h' | xargs -0 clang-format -i
	$(PYTHON) -m ruff format

clean:
	rm -rf "$(BUILD)"
