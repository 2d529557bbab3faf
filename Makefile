SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS = -s -w -X main.version=$(VERSION)
PKG ?= ./...
BENCH ?= Headline

.PHONY: help build test lint lint-go generate demo bench FORCE

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: bin/snug-agent bin/snug-aggregator bin/snug ## Build the three programs into bin/

bin/snug-agent: FORCE
	go build -ldflags '$(LDFLAGS)' -o $@ ./agent/cmd/snug-agent

bin/snug-aggregator bin/snug: FORCE
	go build -ldflags '$(LDFLAGS)' -o $@ ./aggregator/cmd/$(@F)

# -count=1 because Go's cache cannot see the programs and the kernel that tests run.
test: ## Run the tests on a real API server (PKG=./agent/... for some)
	go test -count=1 -timeout 40m $(PKG)

lint: lint-go ## Run the linters, and check that generated files are current

lint-go: ## Run golangci-lint (PKG=./agent/... for some)
	"$$(go run ./test/tools/which golangci-lint)" run $(PKG)

generate: ## Regenerate code, CRDs and references
	go generate ./...

demo: ## Show snug at work on this machine (KEEP=1 leaves it running)
	KEEP=$(KEEP) go run ./test/demo

bench: ## Measure the headline figures (BENCH=HeadlineAgent for some)
	@mkdir -p dist
	go test -p 1 -run '^$$' -bench '^Benchmark$(BENCH)' -benchtime 1x -timeout 2h $(PKG) | tee dist/bench.txt
	@awk '{for (i = 2; i <= NF; i++) if ($$i ~ /^[a-z][a-z0-9]*(_[a-z0-9]+)+$$/ && $$(i-1) ~ /^-?[0-9.]+$$/ && /^(Benchmark| +[0-9]+\t)/) print $$i, $$(i-1) + 0}' dist/bench.txt
