SWIFT_FILES := Package.swift Sources Tests
CONCURRENT_SUITES := \.(Load|Locking|Transaction|GroupCommit|Hold|Sharing|Observation|Cache)Tests

.PHONY: build demo test torture sanitize bench fuzz lint format setup clean

build: setup
	swift build -c release --product coffer
	@echo "Built .build/release/coffer"

demo: setup
	swift run PharmacyDemo Schemas

test:
	@scripts/setup test
	swift test

torture:
	@scripts/setup test
	COFFER_TORTURE=1 swift test

sanitize:
	@scripts/setup test
	swift test --scratch-path .build/thread --sanitize=thread --filter '$(CONCURRENT_SUITES)'
	ASAN_OPTIONS=detect_leaks=0 swift test --scratch-path .build/address --sanitize=address \
		--disable-xctest --filter '$(CONCURRENT_SUITES)'

bench: setup
	swift build -c release --product coffer-bench
	.build/release/coffer-bench $(BENCH_FLAGS)

fuzz: setup
	scripts/fuzz

lint: setup
	swift format lint --strict --recursive --parallel $(SWIFT_FILES)
	swift build --scratch-path .build/strict -Xswiftc -warnings-as-errors

format:
	swift format --in-place --recursive --parallel $(SWIFT_FILES)

setup:
	@scripts/setup

clean:
	rm -rf .build
