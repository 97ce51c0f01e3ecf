SWIFT_FILES := Package.swift Sources Tests
CONCURRENT_SUITES := \.(Callback|Load|Locking|Transaction|GroupCommit|Hold|Sharing|Observation|Cache|CacheStress|Publication|Fetch|Nesting|KeyCustody|LogEmptying|PinnedRead|WaitingForReads|AccessGroup|Model)Tests
PUBLIC_MODULES := Coffer CofferSystemd CofferTPM CofferTesting

# Otherwise every test starts at once, and their vaults take some 15,000 file descriptors.
export SWT_EXPERIMENTAL_MAXIMUM_PARALLELIZATION_WIDTH ?= 16

PREFIX ?= /usr/local
ROOT := $(DESTDIR)$(PREFIX)
ZSH_DIRECTORY ?= site-functions
STATIC := .build/static/release/coffer

.PHONY: build demo test torture sanitize thread-sanitize fuzz bench lint format docs api-check
.PHONY: static install uninstall deb check-release setup clean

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

thread-sanitize:
	@scripts/setup test
	swift test --scratch-path .build/thread --sanitize=thread --filter '$(CONCURRENT_SUITES)'

sanitize: thread-sanitize
	ASAN_OPTIONS=detect_leaks=0 swift test --scratch-path .build/address --sanitize=address \
		--disable-xctest --filter '$(CONCURRENT_SUITES)'

fuzz: setup
	scripts/fuzz

bench: setup
	swift build -c release --product coffer-bench
	.build/release/coffer-bench $(BENCH_FLAGS)

lint: setup
	swift format lint --strict --recursive --parallel $(SWIFT_FILES)
	swift build --scratch-path .build/strict -Xswiftc -warnings-as-errors

format:
	swift format --in-place --recursive --parallel $(SWIFT_FILES)

docs: setup
	scripts/docs

api-check:
	@test -n "$(BASE)" || { echo "Name the release to compare with: make api-check BASE=<commit>"; exit 2; }
	@scripts/setup test
	scripts/api-check $(BASE) $(PUBLIC_MODULES)

static: setup
	swift build -c release --product coffer --static-swift-stdlib --disable-local-rpath \
		--scratch-path .build/static

# sudo often has no toolchain on its PATH. `make static` beforehand makes up for that.
install: $(if $(shell command -v swift),static)
	@test -x $(STATIC) || { echo "Swift is not on PATH. Run 'make static' where it is."; exit 2; }
	install -D -s -m 755 $(STATIC) "$(ROOT)/bin/coffer"
	$(STATIC) help --man | install -D -m 644 /dev/stdin "$(ROOT)/share/man/man1/coffer.1"
	$(STATIC) completions bash | install -D -m 644 /dev/stdin "$(ROOT)/share/bash-completion/completions/coffer"
	$(STATIC) completions zsh | install -D -m 644 /dev/stdin "$(ROOT)/share/zsh/$(ZSH_DIRECTORY)/_coffer"
	$(STATIC) completions fish | install -D -m 644 /dev/stdin "$(ROOT)/share/fish/vendor_completions.d/coffer.fish"

uninstall:
	cd "$(ROOT)" && rm -f bin/coffer share/man/man1/coffer.1 share/bash-completion/completions/coffer \
		share/zsh/$(ZSH_DIRECTORY)/_coffer share/fish/vendor_completions.d/coffer.fish

deb:
	@scripts/setup package
	scripts/deb

check-release: deb
	scripts/check-package
	scripts/check-dependent

setup:
	@scripts/setup

clean:
	rm -rf .build
