# Each target installs the Debian packages that it lacks. ARGS goes to `trias demo`, pytest, the fuzzer or the benchmark.
ROOT := $(shell dirname "$(strip $(MAKEFILE_LIST))")
PYTHON := /usr/bin/python3

.PHONY: all configure run test fuzz tsan bench lint package clean

all: configure
	cmake --build "$(ROOT)/build" --target trias

configure:
	@"$(ROOT)/configs/install-packages" build $(filter test bench lint package,$(MAKECMDGOALS))
	@test -f "$(ROOT)/build/build.ninja" || cmake -S "$(ROOT)" --preset release

run: all
	@exec "$(ROOT)/build/bin/trias" demo $(ARGS)

test: configure
	cmake --build "$(ROOT)/build"
	"$(ROOT)/build/bin/unit_tests"
	cd "$(ROOT)" && $(PYTHON) -m pytest -q -n auto tests/e2e $(ARGS)

fuzz:
	@"$(ROOT)/configs/install-packages" build fuzz
	@test -f "$(ROOT)/build/fuzz/build.ninja" || cmake -S "$(ROOT)" --preset fuzz
	cmake --build "$(ROOT)/build/fuzz" --target fuzz
	"$(ROOT)/tests/fuzz/run" $(ARGS)

tsan:
	@"$(ROOT)/configs/install-packages" build test
	@test -f "$(ROOT)/build/tsan/build.ninja" || cmake -S "$(ROOT)" --preset tsan
	cmake --build "$(ROOT)/build/tsan"
	"$(ROOT)/tests/run-tsan" $(ARGS)

bench: all
	cmake --build "$(ROOT)/build" --target audit_driver
	cd "$(ROOT)" && PYTHONPATH=tests/e2e $(PYTHON) tests/bench/point_reads.py $(ARGS)
	cd "$(ROOT)" && PYTHONPATH=tests/e2e $(PYTHON) tests/bench/sealed_sum.py
	cd "$(ROOT)" && PYTHONPATH=tests/e2e $(PYTHON) tests/bench/audit_search.py

lint: configure
	cmake --build "$(ROOT)/build" --target build.ninja
	"$(ROOT)/.ci/lint"

package: all
	cd "$(ROOT)/build" && cpack

clean:
	rm -rf "$(ROOT)/build"
