SWIFT_FILES := Package.swift Sources Tests

.PHONY: build demo test lint format setup clean

build: setup
	swift build -c release --product coffer
	@echo "Built .build/release/coffer"

demo: setup
	swift run PharmacyDemo Schemas

test:
	@scripts/setup test
	swift test

lint: setup
	swift format lint --strict --recursive --parallel $(SWIFT_FILES)
	swift build --scratch-path .build/strict -Xswiftc -warnings-as-errors

format:
	swift format --in-place --recursive --parallel $(SWIFT_FILES)

setup:
	@scripts/setup

clean:
	rm -rf .build
